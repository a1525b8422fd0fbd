"""The forecast's trust card. The `overview` task lists the running ads themselves."""

from collections.abc import Iterator

from adwhy.core.messages import Message
from adwhy.core.results import OutcomeEvaluation
from adwhy.rendering.sections import Section, TrustCard, join_sentences
from adwhy.tasks.forecast.results import ForecastDetails
from adwhy.tasks.forecast.wording import describe_missing_probabilities


def build_forecast_section(forecast: ForecastDetails) -> Section:
    return Section(trust_cards=[_build_trust_card(forecast)] if forecast.ads else [])


def _build_trust_card(forecast: ForecastDetails) -> TrustCard:
    title, caveat = Message("forecast.section_card_title"), Message("forecast.section_caveat")
    if forecast.unavailable_reason and (message := describe_missing_probabilities(forecast)):
        return TrustCard(title, None, [message])
    if backtest := forecast.backtest:
        summary = join_sentences(*_describe_backtest(backtest))
        return TrustCard(title, backtest.beats_baseline, [summary, caveat], backtest.calibration)
    return TrustCard(title, None, [Message("forecast.section_no_backtest", stop_count=forecast.stop_count), caveat])


def _describe_backtest(backtest: OutcomeEvaluation) -> Iterator[Message]:
    if not backtest.beats_baseline:
        yield Message("forecast.section_matches_baseline")
    if concordance := backtest.metrics.get("concordance"):
        yield Message("forecast.section_concordance", concordance=concordance.value)
    if backtest.calibration:
        top_bin = backtest.calibration[-1]
        yield Message("forecast.section_calibration", predicted=top_bin.predicted, observed=top_bin.observed.value)
