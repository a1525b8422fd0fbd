"""The cross-effects between creatives."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from adwhy.core.results import Estimate


@dataclass(frozen=True)
class CrossEffect:
    source: str
    target: str
    effect: Estimate
    """The relative change in the target's rate: just after one exposure to the source, or at its mean delivery."""
    half_life_days: float
    strength: float
    """The absolute z-score or, with the method `embeddings`, the absolute log odds ratio."""
    is_significant: bool


@dataclass(frozen=True)
class Carryover:
    basis: Literal["exposures", "daily"]
    effects: tuple[CrossEffect, ...]
    """Every pair that could be tested, strongest first."""
    creative_count: int
    omitted_creative_count: int

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each pair, as `--out` writes it."""
        rows = [
            (
                item.source,
                item.target,
                *vars(item.effect).values(),
                item.half_life_days,
                item.strength,
                item.is_significant,
            )
            for item in self.effects
        ]
        numbers = dict.fromkeys(("effect", "effect_low", "effect_high", "half_life_days", "strength"), float)
        return pl.DataFrame(rows, schema={"source": str, "target": str, **numbers, "significant": bool}, orient="row")
