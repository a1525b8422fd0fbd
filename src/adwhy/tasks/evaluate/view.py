"""An evaluation or a backtest as a view."""

from collections.abc import Iterator

from adwhy.core.results import Backtest, Evaluation
from adwhy.rendering import wording
from adwhy.rendering.view import Block, DataTable, Paragraph


def build_evaluation_view(evaluation: Evaluation) -> Iterator[Block]:
    if isinstance(evaluation, Backtest):
        yield Paragraph(wording.describe_backtest(evaluation))
        yield Paragraph()
    for outcome_name, outcome_evaluation in evaluation.outcomes.items():
        yield Paragraph(wording.describe_evaluation(outcome_name, evaluation), style="bold")
        if outcome_evaluation.metrics:
            yield DataTable(wording.METRIC_HEADINGS, wording.format_metric_rows(outcome_evaluation))
