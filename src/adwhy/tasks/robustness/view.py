"""A robustness result as a view."""

from adwhy.core.messages import Message
from adwhy.rendering.formatters import format_interval
from adwhy.rendering.view import DataTable, Paragraph, Text, View
from adwhy.tasks.robustness.results import RobustnessResult

ROBUSTNESS_HEADINGS = (
    Message("robustness.heading_perturbation"),
    Message("robustness.heading_score"),
    Message("robustness.heading_maximum"),
    Message("robustness.heading_rank"),
    Message("rendering.heading_interval"),
    Message("robustness.heading_maximum"),
)


def build_robustness_view(result: RobustnessResult) -> View:
    return [DataTable(ROBUSTNESS_HEADINGS, format_robustness_rows(result)), Paragraph(describe_robustness(result))]


def format_robustness_rows(result: RobustnessResult) -> list[tuple[Text, ...]]:
    return [
        (
            Message(f"robustness.perturbation_{effect.change}"),
            f"{effect.score.value:.3f}",
            f"{effect.most_score:.3f}",
            f"{effect.rank.value:.0%}",
            format_interval(effect.rank, ".0%"),
            f"{effect.most_rank:.0%}",
        )
        for effect in result.movements
    ]


def describe_robustness(result: RobustnessResult) -> Message:
    effects = {effect.change: effect for effect in result.movements}
    return Message(
        "robustness.summary",
        image_count=result.images,
        ad_count=result.ads,
        score_std=result.spread,
        max_pixel_delta=result.levels,
        tie_margin=2 * max(effects["resaved"].score.value, effects["resized"].score.value),
        attack_rank_shift=effects["gradient"].rank.value,
    )
