"""The report's model, and its backtest in "How far to trust this"."""

from dataclasses import replace
from itertools import starmap

from markupsafe import Markup

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import Device, Prior, SkipBadMedia
from adwhy.core.results import Backtest, CalibrationBin, OutcomeEvaluation
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import load_backend
from adwhy.models.fitted_model import FittedModel
from adwhy.rendering import formatters, wording
from adwhy.rendering.sections import Section, TrustCard, join_sentences, render_notice
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.fit.fitting import run_fit
from adwhy.tasks.fit.view import describe_verdict
from adwhy.tasks.model_loading import resolve_model

_MAX_MENTIONED_SHRINKAGE = 0.95


class ReportModelConfig(Config):
    roles: ColumnRoles = ColumnRoles()
    hyperparameters: ModelConfig = ModelConfig()
    prior: Prior = None
    skip_bad_media: SkipBadMedia = False
    device: Device = "cpu"


class ReportModelTask(Task[ReportModelConfig, FittedModel]):
    """Provide the model that later tasks use: the one given to the report, or else a newly fitted one."""

    config_type = ReportModelConfig
    returns_model = True
    section_position = 0

    def check_report_requirements(self, context: TaskContext) -> list[Message]:
        click_readiness, *_ = context.results["inspection"].uses
        return [] if context.model or click_readiness.enough else [click_readiness.reason]

    def run_task(self, context: TaskContext, config: ReportModelConfig) -> FittedModel:
        backend = load_backend(config.device)
        if context.model and config.prior is not None:
            raise InputError(Message("fit.prior_with_model"))
        prior = None if config.prior is None else resolve_model(config.prior, config.device)
        model = context.model or run_fit(
            context.table,
            config.roles,
            config.hyperparameters,
            backend,
            prior=prior,
            skip_bad_media=config.skip_bad_media,
        )
        return replace(model, skip_bad_media=config.skip_bad_media)

    def build_report_section(self, result: FittedModel, context: TaskContext) -> Section:
        backtest = result.metadata.backtest
        return Section(
            trust_introduction=Markup("<p>{}</p>").format(_describe_backtest_method(backtest)),
            trust_cards=[_build_trust_card(outcome, backtest) for outcome in backtest.outcomes],
        )

    def build_skipped_section(self, notice: Message) -> Section:
        return Section(trust_introduction=render_notice(Message("fit.section_no_model"), notice))


def _describe_backtest_method(backtest: Backtest) -> str:
    evaluation = next(iter(backtest.outcomes.values()))
    method = Message(
        "fit.section_time_split" if backtest.tested_from else "fit.section_cross_validation",
        training_ads=formatters.format_ad_count(backtest.creatives),
        test_ads=formatters.format_ad_count(evaluation.creatives),
        start_day=backtest.tested_from and formatters.format_date(backtest.tested_from),
    )
    has_chart = evaluation.calibration and backtest.beats_baseline
    return join_sentences(method, Message("fit.section_chart_legend") if has_chart else None)


def _build_trust_card(outcome: str, backtest: Backtest) -> TrustCard:
    title, evaluation = wording.format_outcome_title(outcome), backtest.outcomes[outcome]
    details = [*filter(None, [join_sentences(*wording.describe_prior(outcome, backtest))])]
    if backtest.accounts and outcome == next(iter(backtest.outcomes)):
        details.append(
            join_sentences(Message("fit.section_accounts"), *starmap(_describe_account, backtest.accounts.items()))
        )
    if not evaluation.beats_baseline:
        return TrustCard(title, beats_baseline=False, paragraphs=[Message("fit.section_matches_baseline"), *details])
    calibration_sentences = []
    if bins := evaluation.calibration:
        calibration_sentences += [
            _describe_calibration_bin("fit.section_top_bin", bins[-1]),
            _describe_calibration_bin("fit.section_bottom_bin", bins[0]),
        ]
    if (shrinkage := backtest.shrinkage[outcome]) < _MAX_MENTIONED_SHRINKAGE:
        calibration_sentences.append(Message("fit.section_shrinkage", shrinkage=shrinkage))
    paragraphs = [
        join_sentences(*wording.describe_metrics(evaluation)),
        join_sentences(*calibration_sentences),
        *details,
    ]
    return TrustCard(title, beats_baseline=True, paragraphs=paragraphs, calibration_bins=bins, has_relative_values=True)


def _describe_account(account: str, evaluation: OutcomeEvaluation) -> Message:
    test_ads = formatters.format_ad_count(evaluation.creatives)
    return Message("fit.section_account", account=account, verdict=describe_verdict(evaluation), test_ads=test_ads)


def _describe_calibration_bin(code: str, calibration_bin: CalibrationBin) -> Message:
    predicted, observed = calibration_bin.predicted, calibration_bin.observed.value
    return Message(
        code,
        predicted=formatters.format_relative_change(predicted),
        observed=formatters.format_relative_change(observed),
    )
