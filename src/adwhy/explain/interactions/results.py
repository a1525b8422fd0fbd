"""What the searches for interactions return."""

from dataclasses import dataclass, field
from typing import Literal

from adwhy.core.results import Part
from adwhy.stats.arrays import Ints

FeatureKind = Literal["number", "category", "word"]


@dataclass(frozen=True)
class InteractionCell:
    """The rows that share a level of each feature of an interaction."""

    levels: tuple[str, ...]
    level_indices: tuple[int, ...]
    """Each level's index in its feature's order."""
    effect: float
    """Their mean outcome beyond the features' additive effects, in the units of `strength`."""
    margin: float
    """Half the width of the effect's 90% interval."""
    rows: int


@dataclass(frozen=True)
class Interaction:
    features: tuple[str, ...]
    kinds: tuple[FeatureKind, ...]
    strength: float
    """The root mean square of the joint effect: in a value's units, in log-odds, or in the log of a conversion rate.
    NID's strengths are products of weights, and have no unit."""
    significant: bool
    p_value: float
    """Family-wise over all the combinations searched, under the null hypothesis of no interaction."""
    cells: tuple[InteractionCell, ...] = field(default=(), repr=False)
    """The effect by combination of levels. Only the strongest interactions have cells."""


@dataclass(frozen=True)
class Interactions:
    """The interactions of a table, strongest first."""

    outcome: str
    """`value`, `label`, `ctr` or `cvr`."""
    column: str
    method: str
    rows: int
    features: tuple[str, ...]
    pairs: tuple[Interaction, ...]
    sets: tuple[Interaction, ...]
    """Of three or more features."""
    left_out: dict[str, str]
    """Inputs that were not searched, each with the reason."""
    labels: tuple[str, ...] = ()
    """For a label, the class whose log-odds the cells show, and the reference class."""
    cutoff: tuple[tuple[str, ...], ...] | None = None
    """The sets that MLP-cutoff keeps, if it was requested."""

    @property
    def significant(self) -> tuple[Interaction, ...]:
        return tuple(interaction for interaction in self.pairs + self.sets if interaction.significant)


@dataclass(frozen=True)
class JointEffect:
    parts: tuple[Part, ...]
    effect: float
    """What the parts add to the score when all are present, beyond their main effects."""


@dataclass(frozen=True)
class LocalInteractions:
    """The interactions in one prediction, strongest first."""

    score: float
    parts: tuple[Part, ...]
    effects: tuple[float, ...]
    """Each part's main effect, in the local model that includes the interactions."""
    interactions: tuple[JointEffect, ...]
    fit: float
    """The share of the score's variance near this row that parts and interactions explain, on held-out queries."""
    additive_fit: float
    """The same for the parts alone."""
    method: str
    queries: int
    about: str = "score"
    """What the score is: an adwhy model's outcome, or what was taken of a callable's output."""
    segments: Ints | None = field(default=None, repr=False, compare=False)
    """For a callable's image, the part index of each pixel, shape (height, width)."""


@dataclass(frozen=True)
class RecurringInteraction:
    """Fields that interact in many of a model's predictions."""

    fields: tuple[str, ...]
    share: float
    """The fraction of the examined rows in which they interact."""
