"""The rows that a model is applied to: as people write them by hand, and with gaps."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ._errors import InvalidRequest, blame
from ._frames import columns_named, index_names, is_frame, is_instance, labels_of
from ._results import Prediction, with_gaps
from ._tensors import SPARSE, Array, Column, Csr, Tensors, field_of

MISSING = ("is missing", "is NaN")


def is_single(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.ndim
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def as_table(data: Any, names: Collection[str]) -> Any:
    """Records, a pandas row that has all these `names`, or a dict with single values, as columns.

    Anything else is left as it is.
    """
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        labels = dict.fromkeys(label for row in data for label in row)
        return {label: [row.get(label) for row in data] for label in labels}
    if is_instance(data, "pandas", "Series") and names and all(n in data.index for n in names):
        return {label: [value] for label, value in data.items()}
    if isinstance(data, Mapping) and is_frame(data) and any(map(is_single, data.values())):
        count = max((len(own) for own in data.values() if not is_single(own)), default=1)
        return {label: [own] * count if is_single(own) else own for label, own in data.items()}
    return data


def completed(baseline: Any, table: Any, names: Collection[str]) -> Any:
    """A dict of single values stands for each row of `table` with those values in it.

    A key that is not among the model's `names` may be misspelt, so nothing is then filled in.
    """
    if not (isinstance(baseline, Mapping) and baseline and is_frame(table)):
        return baseline
    given = set(map(str, baseline))
    if not given <= set(names) or not all(map(is_single, baseline.values())):
        return baseline
    present = [*map(str, labels_of(table)), *index_names(table)]
    rest = [name for name in present if name in names and name not in given]
    return {**dict(zip(rest, columns_named(table, rest), strict=True)), **baseline}


def row_has_gap(key: str, values: Any) -> Array:
    if key == SPARSE:
        gaps = np.zeros(len(values), bool)
        entries = np.flatnonzero(np.isnan(values.values))
        gaps[np.searchsorted(values.row_starts, entries, "right") - 1] = True
        return gaps
    is_gap = values < 0 if isinstance(key, Column) and key.levels is not None else np.isnan(values)
    return np.asarray(is_gap.any(axis=tuple(range(1, values.ndim))))


def kept_rows(values: Any, is_kept: Array) -> Any:
    if not isinstance(values, Csr):
        return values[is_kept]
    lengths = np.diff(values.row_starts)
    entries, starts = np.repeat(is_kept, lengths), np.append(0, lengths[is_kept].cumsum())
    shape = len(starts) - 1, values.shape[1]
    return Csr(shape, starts, values.columns[entries], values.values[entries])


class CompleteRows:
    """A request's `tensors`, less the rows that have a missing value if `skip` is set."""

    def __init__(self, tensors: Tensors, skip: bool) -> None:
        self.tensors = tensors
        self.kept: Array | None = None
        self.fields: set[str] = set()
        by_row = {
            key: own for key, own in tensors.items() if field_of(key) != "baseline" or len(own) != 1
        }
        # Lengths that differ are for the server to refuse.
        if skip and len(set(map(len, by_row.values()))) == 1:
            gaps = np.any([row_has_gap(*item) for item in by_row.items()], axis=0)
            if gaps.any():
                self.kept, self.skipped = np.flatnonzero(~gaps), np.flatnonzero(gaps)
                self.tensors = tensors | {key: kept_rows(own, ~gaps) for key, own in by_row.items()}
                self.fields = set(map(field_of, by_row))

    @contextmanager
    def counting_all(self) -> Iterator[None]:
        """Makes a refusal name its row as the caller counts them."""
        try:
            yield
        except InvalidRequest as error:
            fault = error.fault
            if self.kept is not None and fault and fault.index and fault.field in self.fields:
                fault.index[0] = self.kept[fault.index[0]]
                blame(error, fault)
            raise

    def restored(self, result: Prediction) -> Prediction:
        """`result` with a row of NaN for each that was left out."""
        if self.kept is None:
            return result
        changes: dict[str, Any] = {
            name: with_gaps(own, self.skipped)
            for name, own in vars(result).items()
            if isinstance(own, np.ndarray) and name not in ("classes", "label")
        }
        if result.label is not None:
            changes["label"] = np.full(len(changes["score"]), None)
            changes["label"][self.kept] = result.label
        changes["warnings"] = tuple(
            own._replace(rows=tuple(self.kept[list(own.rows)].tolist())) for own in result.warnings
        )
        return replace(result, **changes)


@contextmanager
def suggesting_skip(is_set: bool) -> Iterator[None]:
    """A server has no `skip_missing` for predictions, so its refusal cannot name it."""
    try:
        yield
    except InvalidRequest as error:
        fault = error.fault
        if not is_set and fault and fault.index and fault.problem.startswith(MISSING):
            error.add(" (set skip_missing to get NaN for such rows)")
        raise
