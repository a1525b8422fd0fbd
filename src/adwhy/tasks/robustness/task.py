"""The `robustness` task."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.option_types import ScoredOutcome, Seed, SkipBadMedia
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.robustness.results import RobustnessResult
from adwhy.tasks.robustness.robustness import measure_robustness
from adwhy.tasks.robustness.view import build_robustness_view


class RobustnessConfig(Config):
    images: Annotated[int, Field(ge=1), Option("The number of the table's images to perturb.", "N")] = 12
    outcome: ScoredOutcome = None
    seed: Seed = 0
    skip_bad_media: SkipBadMedia = False


class RobustnessTask(Task[RobustnessConfig, RobustnessResult]):
    """Measure how far re-encoding, resizing and invisible perturbations move an image's score and rank.

    Returns
    -------
    Robustness
        `movements`: the shift in score and rank for each kind of perturbation.

    Examples
    --------
    >>> model.robustness("drafts.csv", images=4).movements
    """

    config_type = RobustnessConfig
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: RobustnessConfig) -> RobustnessResult:
        model = context.require_model(skip_bad_media=config.skip_bad_media)
        return measure_robustness(
            model, context.table, outcome=config.outcome, max_image_count=config.images, seed=config.seed
        )

    def build_view(self, result: RobustnessResult) -> View:
        return build_robustness_view(result)

    def build_record(self, result: RobustnessResult) -> dict[str, Any]:
        return asdict(result)
