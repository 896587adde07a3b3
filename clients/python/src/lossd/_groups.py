"""A fit's absorbed factors, random terms and smooth terms."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ._summary import optional, table
from ._text import printable
from .v1.model_pb2 import GroupEffects, Model

# A level of one factor, or one of each of several that are crossed.
Label: TypeAlias = str | tuple[str, ...]


class Component(NamedTuple):
    """A random term, a smooth term or the residual. Only a random term has `levels`."""

    term: str
    deviation: float
    degrees_of_freedom: float
    levels: int | None = None


def component_of(line: Any) -> Component:
    return Component(line.term, line.deviation, line.degrees_of_freedom, optional(line, "levels"))


def level_labels(group: GroupEffects) -> Sequence[Label]:
    levels = [list(variable.factor.levels) for variable in group.factors]
    if len(levels) == 1:
        return levels[0]
    by_factor = (
        [own[code] for code in group.cells[place :: len(levels)]]
        for place, own in enumerate(levels)
    )
    return list(zip(*by_factor, strict=True))


def effects_of(model: Model) -> dict[str, dict[Label, float]]:
    return {
        group.term: dict(zip(level_labels(group), group.effects, strict=True))
        for group in model.groups
    }


def component_table(components: Sequence[Component]) -> list[str]:
    rows = [
        (term, deviation, f"{degrees:,.1f}", levels and f"{levels:,}")
        for term, deviation, degrees, levels in components
    ]
    return table(["Component", "std. deviation", "df", "levels"], rows)


def absorbed_lines(model: Model) -> list[str]:
    factors = [
        f"{printable(group.term)} ({len(group.effects):,} level{'s' * (len(group.effects) > 1)})"
        for group in model.groups
        if not group.HasField("deviation")
    ]
    return [f"Absorbed: {', '.join(factors)}"] if factors else []
