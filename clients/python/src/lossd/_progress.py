"""The bar that shows a fit's progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(rows: int, wanted: bool) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the rows received and the iterations taken so far."""
    if not wanted:
        yield lambda *_: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=rows, desc="fit", unit=" rows", unit_scale=True) as bar:

        def show(received: int, iterations: int) -> None:
            bar.update(received - bar.n)
            bar.set_postfix(iterations=iterations)

        yield show
