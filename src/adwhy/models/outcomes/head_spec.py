"""A description of an outcome's output layer that is independent of any backend."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from adwhy.stats.arrays import Floats

HeadKind = Literal["binomial", "poisson", "normal", "log_count", "label", "ordinal", "hazard"]


@dataclass(frozen=True)
class HeadSpec:
    kind: HeadKind
    """Selects the loss."""
    output_size: int = 1
    constants: Mapping[str, Floats] = field(default_factory=dict)
    """The fixed arrays that the loss needs, by parameter name."""
