"""The `explain` task."""

from typing import Annotated, Literal

from adwhy.core.config import Config, Include, Option
from adwhy.core.files.output_kinds import OutputKind, define_csv_kind
from adwhy.core.option_types import ScoredOutcome, SkipBadMedia
from adwhy.explain.config import AttributionConfig, MethodName
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.explain.api import Explanation
from adwhy.tasks.explain.explanation import explain_rows
from adwhy.tasks.explain.outputs import build_term_effects_frame, render_explanation_page, write_row_records
from adwhy.tasks.explain.results import ExplainResult
from adwhy.tasks.explain.view import build_explanation_view
from adwhy.tasks.outputs import Output, define_csv_output, define_page_writer

TERM_EFFECTS_OUTPUT = define_csv_kind("term", "effect", "past_ads")
EXPLANATIONS_OUTPUT = OutputKind(".jsonl", r'\{"score": (?!.*"additive_fit": ).*"parts": ')


class ExplainConfig(Config):
    method: Annotated[
        Literal["auto", MethodName],
        Option("The attribution method. auto is removal, or one-pass where that is slow and the two agree."),
    ] = "auto"
    attribution: Annotated[AttributionConfig, Include("word_budget", "phrases")] = AttributionConfig()
    outcome: ScoredOutcome = None
    skip_bad_media: SkipBadMedia = False


class ExplainTask(Task[ExplainConfig, ExplainResult]):
    """Find the effect of each word, region, frame and field on each row's score.

    Returns
    -------
    Explanation
        `rows`, each with its `parts`, and `advice` across the table. It displays itself in a notebook.

    Examples
    --------
    >>> model.explain("drafts.csv").save("drafts.html")
    """

    config_type = ExplainConfig
    outputs = (
        Output(
            "out",
            "A page, or a line for each row.",
            {**define_page_writer(render_explanation_page), EXPLANATIONS_OUTPUT: write_row_records},
        ),
        define_csv_output(
            "advice_out",
            "Write what helps and hurts as CSV.",
            TERM_EFFECTS_OUTPUT,
            build_term_effects_frame,
        ),
    )
    uses_model = True
    keeps_every_row = True

    def run_task(self, context: TaskContext, config: ExplainConfig) -> ExplainResult:
        model = context.require_model(skip_bad_media=config.skip_bad_media)
        explanation = explain_rows(
            model, context.table, outcome=config.outcome, method=config.method, config=config.attribution
        )
        return ExplainResult(explanation, model.metadata.backtest)

    def build_view(self, result: ExplainResult) -> View:
        return build_explanation_view(result.explanation)

    def build_python_result(self, result: ExplainResult) -> Explanation:
        return Explanation(self, result, result.explanation)
