"""The differences between all pairs of a factor's levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._summary import interval_headings, optional, table
from ._text import printable


class Comparison(NamedTuple):
    """The score at `level` less that at `baseline`. What needs a covariance may be None."""

    level: str
    baseline: str
    estimate: float
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


@dataclass(frozen=True)
class Comparisons:
    """Each level of `factor` against each earlier one. Printing it shows a table.

    The intervals, whose coverage is `level`, and the p-values hold for all pairs at once.
    A posterior gives each pair its own credible interval, and no p-value.
    """

    factor: str
    level: float | None
    pairs: tuple[Comparison, ...]

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[Comparison]:
        return iter(self.pairs)

    def __getitem__(self, place: int) -> Comparison:
        return self.pairs[place]

    def to_frame(self) -> Any:
        """A pandas DataFrame, with a row for each pair."""
        import pandas

        frame = pandas.DataFrame(self.pairs, columns=Comparison._fields)
        return frame.set_index(["level", "baseline"]).astype(float)

    def __str__(self) -> str:
        head = ["difference", "std. error", *interval_headings(self.level), "p-value"]
        rows = [(f"{pair.level} - {pair.baseline}", *pair[2:]) for pair in self.pairs]
        lines = table([printable(self.factor), *head], rows)
        if len(rows) > 1 and any(pair.p_value is not None for pair in self.pairs):
            lines += [
                "",
                f"Intervals and p-values hold for all {len(rows):,} pairs at once (Tukey).",
            ]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """What IPython and Jupyter show."""
        printer.text(str(self))


def comparison_of(pair: Any) -> Comparison:
    rest = (optional(pair, name) for name in Comparison._fields[3:])
    return Comparison(pair.level, pair.baseline, pair.estimate, *rest)
