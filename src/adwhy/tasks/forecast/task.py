"""The `forecast` task."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from adwhy.core.config import Config
from adwhy.core.files import output_kinds
from adwhy.core.files.output_kinds import define_csv_kind, define_json_kind
from adwhy.core.messages import Message
from adwhy.data.ad_days import has_daily_rows
from adwhy.data.summaries import InspectionSummary
from adwhy.readers.reader import read_table
from adwhy.rendering import records
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.forecast import frames
from adwhy.tasks.forecast.api import Forecast
from adwhy.tasks.forecast.config import ForecastConfig, SurvivalConfig
from adwhy.tasks.forecast.forecasting import run_forecast
from adwhy.tasks.forecast.results import ForecastDetails
from adwhy.tasks.forecast.view import build_forecast_view
from adwhy.tasks.outputs import Output, define_csv_output

if TYPE_CHECKING:
    from adwhy.rendering.sections import Section

DRAFT_FORECASTS_OUTPUT = define_csv_kind("stop_7d", "expected_days", "why_short", excluded_pattern="wearing_out")
LIFETIMES_OUTPUT = define_csv_kind("ad", "launch_known", "censored")
FORECAST_EXPLANATIONS_OUTPUT = define_json_kind(".jsonl", "stop_7d", "short", "long")


def _write_explanations(result: ForecastDetails, path: Path) -> None:
    records.write_jsonl(frames.build_explanation_records(result), path)


class ForecastTask(Task[ForecastConfig, ForecastDetails]):
    """Say what to do with each running ad, and forecast when it will be stopped, from an account's daily rows.

    Returns
    -------
    Forecast
        The tables `ads`, `drafts` and `lifetimes`, and `details`.

    Examples
    --------
    >>> adwhy.forecast("daily.csv", target_cpa=30).ads
    """

    config_type = ForecastConfig
    depends_on = ("decide", "monitor")
    outputs = (
        define_csv_output("out", "Write a row for each running ad.", output_kinds.ADS_OUTPUT, frames.build_ads_frame),
        define_csv_output(
            "lifetimes_out",
            "Write how every run was classified.",
            LIFETIMES_OUTPUT,
            frames.build_lifetimes_frame,
        ),
        Output(
            "explanations_out",
            "Write the effect of each word, field and day.",
            {FORECAST_EXPLANATIONS_OUTPUT: _write_explanations},
        ),
        define_csv_output(
            "drafts_out",
            "Write a row for each draft.",
            DRAFT_FORECASTS_OUTPUT,
            frames.build_drafts_frame,
            requires_option="drafts",
        ),
    )
    section_position = 10

    def run_task(self, context: TaskContext, config: ForecastConfig) -> ForecastDetails:
        drafts = None if config.drafts is None else read_table(config.drafts, config.roles, keep_all_rows=True)
        return run_forecast(context.select_daily_files(), drafts, config)

    def build_view(self, result: ForecastDetails) -> View:
        return build_forecast_view(result)

    def build_record(self, result: ForecastDetails) -> dict[str, Any]:
        return frames.build_summary_record(result)

    def build_python_result(self, result: ForecastDetails) -> Forecast:
        return Forecast(self, result)

    def build_report_config(self, report_config: Config) -> ForecastConfig:
        """A report's drafts and hyperparameters are for the click model. Without media, no network is trained."""
        config = super().build_report_config(report_config)
        seed = config.survival.hyperparameters.training.seed
        return config.replace(drafts=None, survival=SurvivalConfig.from_options(seed=seed, without=("media",)))

    def check_report_requirements(self, context: TaskContext) -> list[Message]:
        inspection: InspectionSummary = context.results["inspection"]
        if has_daily_rows(context.table) and inspection.ads:
            return []
        *_, readiness = inspection.uses
        return [Message("forecast.ads_required") if readiness.enough else readiness.reason]

    def build_report_section(self, result: ForecastDetails, context: TaskContext) -> "Section":
        from adwhy.tasks.forecast.report_section import build_forecast_section

        return build_forecast_section(result)
