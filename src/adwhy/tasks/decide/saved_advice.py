"""Save decisions to the stores that their ads came from, so that a later report can score them."""

from collections.abc import Mapping

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.store import AccountStore
from adwhy.store.advice import replace_advice
from adwhy.tasks.decide.frames import build_frame
from adwhy.tasks.decide.results import Decision, DecisionDetails

_TEXT_FIELDS = ("ad", "name", "campaign", "ad_set", "currency", "action", "metric")
_NUMBER_FIELDS = ("target", "expected", "expected_low", "expected_high", "weekly_spend", "suggested_weekly_spend")
_SCHEMA = {
    "ad_index": int,
    **dict.fromkeys(_TEXT_FIELDS, str),
    **dict.fromkeys((*_NUMBER_FIELDS, "peer_value", "recent_value", "stop_probability"), float),
}


def save_advice(
    panel: AccountPanel, details: DecisionDetails, stop_probabilities: Mapping[int, float | None] | None = None
) -> None:
    """Each store gets only its own ads. `stop_probabilities` are for the next 7 days, by ad index.

    A store that cannot be written only causes a warning, since the decisions are valid without it.
    """
    ad_rows, sources = panel.ad_rows, panel.ad_rows.table.sources
    store_paths = {source.store_path for source in sources if source.store_path}
    if not store_paths or not ad_rows.has_dates:
        return
    rows = [_build_row(decision, stop_probabilities or {}) for decision in details.decisions]
    advice = build_frame(rows, _SCHEMA)
    ads = ad_rows.ads[advice["ad_index"]]
    advice = advice.drop("ad_index").with_columns(
        platform=ads["platform"],
        level=pl.lit(details.level),
        conversions_header=pl.lit(panel.history.roles.conversions, pl.String),
    )
    source_indices = ad_rows.table.source_indices[ads["last_row"]]
    for path in store_paths:
        own_indices = [index for index, source in enumerate(sources) if source.store_path == path]
        last_day = epoch_day_to_date(panel.history.last_complete_day)
        try:
            replace_advice(AccountStore(path), last_day, advice.filter(source_indices.is_in(own_indices)))
        except InputError as error:
            log_warning(Message("decide.advice_not_saved", cause=error.message))


def _build_row(decision: Decision, stop_probabilities: Mapping[int, float | None]) -> dict[str, object]:
    expected, recent = decision.expected, decision.recent
    results = recent.revenue if decision.metric == "roas" else recent.conversions
    return vars(decision) | {
        "action": decision.action,
        "expected": expected and expected.value,
        "expected_low": expected and expected.low,
        "expected_high": expected and expected.high,
        "recent_value": results / recent.spend if results is not None and recent.spend else None,
        "stop_probability": stop_probabilities.get(decision.ad_index),
    }
