"""The result of the `analytics` task."""

from dataclasses import dataclass

from adwhy.core.messages import Message
from adwhy.core.results import Estimate, InputImportance, RowExplanation, TermEffect
from adwhy.explain.interactions.results import Interactions


@dataclass(frozen=True)
class RegionEffect:
    """The mean effect of the image regions at one position, such as the top left."""

    position: str
    effect: Estimate
    image_count: int


@dataclass(frozen=True)
class CreativeEffects:
    outcome: str
    ad_count: int
    """The number of ads explained, which in a large account are a sample."""
    term_effects: tuple[TermEffect, ...]
    tag_effects: dict[str, tuple[TermEffect, ...]]
    """By field."""
    region_effects: tuple[RegionEffect, ...]
    image_examples: tuple[RowExplanation, ...]
    """The ads whose image regions have the largest effects."""
    importance_by_second: tuple[InputImportance, ...]
    video_count: int
    is_randomized: bool
    interactions: Interactions | None = None
    interactions_notice: Message | None = None
    """Why the search for `interactions` could not run."""
