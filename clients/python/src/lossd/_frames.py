"""The labels and the columns of a frame: pandas, Polars, Arrow, Dask, a dict or a record array."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ._errors import invalid

# Never frames. Asking these first keeps small calls quick.
PLAIN = (list, tuple, float, int, type(None))


def is_instance(data: Any, module: str, *classes: str) -> bool:
    """Whether `data` is of one of a library's classes. It does not import the library."""
    kind: type = type(data)
    return is_subclass(kind, module, classes)


@lru_cache(1024)
def is_subclass(kind: type, module: str, classes: tuple[str, ...]) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(issubclass(kind, getattr(library, c)) for c in classes)


def is_sparse(data: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices or arrays. It does not import SciPy."""
    library = sys.modules.get("scipy.sparse")
    return library is not None and bool(library.issparse(data))


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if type(data) in PLAIN:
        return False
    if isinstance(data, Mapping):
        # One of SciPy's sparse matrices is a dict.
        return not hasattr(data, "shape")
    # A pandas Series offers the labels of its rows as attributes.
    return is_lazy(data) or (hasattr(data, "columns") and getattr(data, "ndim", 2) == 2)


def is_lazy(data: Any) -> bool:
    """Such a frame may give its rows in another order at each reading, or give them only once."""
    return is_instance(data, "polars", "LazyFrame") or is_instance(
        data, "pyarrow", "RecordBatchReader"
    )


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "to_dask_array")


def labels_of(data: Any, field: str = "table") -> list[Any]:
    if type(data) is dict:
        return list(data)
    if not is_frame(data):
        problem = f"must be a data frame or a dict of columns, not {type(data).__name__}"
        raise invalid(field, problem, "INVALID_VALUE")
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray):
        return list(data.dtype.names or ())
    if is_lazy(data):
        method = "collect" if hasattr(data, "collect") else "read_all"
        problem = f"is a {type(data).__name__}; call its {method}() first"
        raise invalid(field, problem, "INVALID_VALUE")
    return list(data.column_names if hasattr(type(data), "column_names") else data.columns)


def columns_of(data: Any, field: str) -> list[tuple[Any, Any]]:
    """Each column with its label, in order. Labels may repeat."""
    labels = labels_of(data, field)
    data = data.compute() if is_dask(data) else data
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return list(zip(labels, data.columns, strict=True))
    if hasattr(data, "items"):
        return list(data.items())
    return [(label, data[label]) for label in labels]


def columns_named(data: Any, names: Sequence[str], field: str = "table") -> list[Any]:
    """The columns, or else the levels of a pandas index, whose labels read as these `names`."""
    every = labels_of(data, field)
    labels = {str(label): label for label in every}
    if len(labels) < len(every):
        counts = Counter(map(str, every))
        for name in (name for name in names if counts[name] > 1):
            raise invalid(field, f"has two columns named {name!r}")
    if is_dask(data):
        data = data[[labels[name] for name in names if name in labels]].compute()
    return [
        data[labels[name]] if name in labels else data.index.get_level_values(name)
        for name in names
    ]


def index_names(data: Any) -> list[str]:
    if is_dask(data):
        names = [data.index.name]
    else:
        names = data.index.names if hasattr(data, "iloc") else []
    return [name for name in names if isinstance(name, str) and name not in data.columns]


def feature_names(features: Any) -> list[str]:
    """A frame's labels as text, unless one is empty or repeats, or they only count from 0."""
    if not is_frame(features):
        return []
    labels = labels_of(features, "features")
    names = list(map(str, labels))
    are_names = all(names) and len(set(names)) == len(names)
    return names if are_names and labels != list(range(len(labels))) else []
