"""What the `robustness` task returns. Field names are JSON keys."""

from dataclasses import dataclass

from adwhy.core.results import Estimate


@dataclass(frozen=True)
class PerturbationEffect:
    """The shift in score and rank under one kind of perturbation."""

    change: str
    """The perturbation's key in `PERTURBATIONS`."""
    score: Estimate
    """The mean absolute change in score."""
    most_score: float
    """The maximum of that change over the images."""
    rank: Estimate
    """The mean fraction of the table's other ads that the ad passes, in either direction."""
    most_rank: float
    """The maximum of that fraction over the images."""


@dataclass(frozen=True)
class RobustnessResult:
    outcome: str
    images: int
    """The number of perturbed images."""
    ads: int
    """The number of distinct rows that they are ranked among."""
    spread: float
    """The standard deviation of those rows' scores."""
    levels: int
    """The maximum change of a pixel value under an invisible perturbation, on a scale of 255."""
    movements: tuple[PerturbationEffect, ...]
