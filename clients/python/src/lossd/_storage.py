"""Models in the JSON file that `lossd fit --save` writes and `lossd predict` reads."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from ._errors import invalid
from .v1.model_pb2 import Model


def model_of(fit: Any) -> Model:
    model = getattr(fit, "model", fit)
    if not isinstance(model, Model):
        raise invalid("model", f"is a {type(fit).__name__}; it must be a Fit or a Model")
    return model


def save_model(model: Any, path: str | os.PathLike[str], *, group: str | None = None) -> None:
    """Writes a `Fit`'s model or a `Model`. A dict of them, by their labels in the column `group`,
    is written as `lossd fit --group` writes it."""
    if isinstance(model, Mapping) != (group is not None):
        raise invalid("group", "names the column of labels for a dict of models, and only for that")
    if group is None:
        contents = json_format.MessageToDict(model_of(model))
    else:
        each = [
            {"group": str(label), "model": json_format.MessageToDict(model_of(one))}
            for label, one in model.items()
        ]
        contents = {"group_column": group, "models": each}
    Path(path).write_text(json.dumps(contents, indent=2) + "\n", "utf-8")


def load_model(path: str | os.PathLike[str]) -> Model | dict[str, Model]:
    """Reads a `Model` or, from a file with one for each group, a dict of them by label."""
    try:
        contents = json.loads(Path(path).read_bytes())
        if "group_column" not in contents:
            return json_format.ParseDict(contents.get("model", contents), Model())
        return {
            entry["group"]: json_format.ParseDict(entry["model"], Model())
            for entry in contents["models"]
        }
    except (ValueError, TypeError, KeyError, AttributeError, json_format.ParseError) as error:
        raise invalid("path", f"is not a saved model: {error}", "INVALID_VALUE") from None
