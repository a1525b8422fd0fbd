"""The `analytics` task."""

from dataclasses import replace

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Seed
from adwhy.data.roles import ColumnRoles
from adwhy.rendering.sections import Section
from adwhy.tasks.analytics.creative_effects import compute_creative_effects
from adwhy.tasks.analytics.report_section import build_analytics_section
from adwhy.tasks.analytics.results import CreativeEffects
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.interactions import InteractionsConfig, find_interactions


class AnalyticsConfig(Config):
    roles: ColumnRoles = ColumnRoles()
    seed: Seed = 0


class AnalyticsTask(Task[AnalyticsConfig, CreativeEffects]):
    """Estimate the effects of words, tags, image regions, video seconds and their combinations in an account."""

    config_type = AnalyticsConfig
    depends_on = ("model", "drafts", "explain", "interactions")
    section_title = Message("analytics.section_title")
    section_anchor = "works"
    section_position = 29

    def check_requirements(self, context: TaskContext) -> list[Message]:
        if context.model is None:
            return [Message("analytics.model_required", reason=context.notices["model"])]
        if "drafts" in context.notices:  # That task provides the past ads.
            return [context.notices["drafts"]]
        return [] if context.model.metadata.backtest.beats_baseline else [Message("analytics.matches_baseline")]

    def run_task(self, context: TaskContext, config: AnalyticsConfig) -> CreativeEffects:
        model, ranking = context.results["model"], context.results["drafts"]
        effects = compute_creative_effects(model, ranking.reference_ads, ranking.past_ads)
        search_config = InteractionsConfig(outcome=effects.outcome, seed=config.seed)
        try:
            return replace(effects, interactions=find_interactions(context.table, config.roles, search_config))
        except InputError as error:
            return replace(effects, interactions_notice=error.message)

    def build_report_section(self, result: CreativeEffects, context: TaskContext) -> Section:
        metadata = context.require_model().metadata
        return build_analytics_section(result, metadata.backtest, metadata.roles.text, context.results["inspection"])
