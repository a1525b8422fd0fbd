"""Select the creatives of a log or an export, and estimate their cross-effects."""

from collections.abc import Sequence
from dataclasses import replace
from math import expm1

import numpy as np

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.ad_labels import label_ads
from adwhy.data.event_log import EventLog
from adwhy.data.panel import AccountPanel
from adwhy.stats.arrays import Bools, Floats, Ints
from adwhy.stats.cross_effects.daily_rows import MIN_DAILY_CLICKS, MIN_DAY_COUNT, estimate_daily_effects
from adwhy.stats.cross_effects.estimates import CrossEffects
from adwhy.stats.cross_effects.exposure_logs import Exposures, estimate_log_effects
from adwhy.tasks.carryover.results import Carryover, CrossEffect

_MAX_LOG_CREATIVE_COUNT, _MAX_DAILY_CREATIVE_COUNT = 12, 8
_MAX_EXPOSURE_COUNT, _MAX_USER_EXPOSURE_COUNT = 150_000, 500
_MIN_RESPONSE_COUNT = 50
_RESPONSE_HEADERS = (
    "clicked",
    "click",
    "clicks",
    "is click",
    "converted",
    "conversion",
    "label",
    "クリック",
    "コンバージョン",
)


def analyze_exposure_log(log: EventLog, response_column: str | None, *, uses_embeddings: bool) -> Carryover:
    table = log.table
    if not (column := response_column or next(filter(table.find_column, _RESPONSE_HEADERS), None)):
        raise InputError(Message("carryover.response_required", source=table.name))
    responses = table.parse_flags(column).fill_null(0).to_numpy()
    creatives = np.argsort(-np.bincount(log.item_indices), kind="stable")[:_MAX_LOG_CREATIVE_COUNT]
    is_used = np.isin(log.item_indices, creatives)
    exposure_counts, response_counts = (np.bincount(log.user_indices, item * is_used) for item in (1, responses))
    is_repeated = (exposure_counts > 1) & (exposure_counts <= _MAX_USER_EXPOSURE_COUNT)
    # Given a user's own level, only those who responded carry information.
    exposures = _select_exposures(log, responses, creatives, is_repeated & (response_counts > 0))
    if exposures.responses.sum() < _MIN_RESPONSE_COUNT:
        count = int(exposures.responses.sum())
        raise InsufficientDataError(Message("carryover.too_few_responses", source=table.name, count=count))
    effects = estimate_log_effects(exposures)
    names = log.item_names[creatives]
    pairs = _list_pairs(effects, (names if names.is_unique().all() else log.item_ids[creatives]).to_list())
    if uses_embeddings:
        from adwhy.stats.cross_effects.embeddings import fit_embedding_model

        log_ratios, half_lives = fit_embedding_model(_select_exposures(log, responses, creatives, is_repeated))
        pairs = {
            key: replace(
                pair,
                effect=Estimate(expm1(log_ratios[key])),
                half_life_days=float(half_lives[key]),
                strength=abs(float(log_ratios[key])),
            )
            for key, pair in pairs.items()
        }
    return Carryover("exposures", _sort_pairs(pairs), len(creatives), len(log.item_ids) - len(creatives))


def _select_exposures(log: EventLog, responses: Floats, creatives: Ints, is_user_included: Bools) -> Exposures:
    """Take the included users' exposures to `creatives`, from a random sample of the users if there are too many."""
    creative_ids = np.full(len(log.item_ids), -1)
    creative_ids[creatives] = np.arange(len(creatives))
    indices = np.flatnonzero(is_user_included[log.user_indices] & (creative_ids[log.item_indices] >= 0))
    user_ranks = np.random.default_rng(0).permutation(len(log.user_ids))[log.user_indices]
    indices = indices[np.argsort(user_ranks[indices], kind="stable")]
    if len(indices) > _MAX_EXPOSURE_COUNT:
        indices = indices[user_ranks[indices] < user_ranks[indices[_MAX_EXPOSURE_COUNT]]]
    days = (log.seconds[indices] - log.seconds[0]) / 86_400
    return Exposures(
        user_ranks[indices], creative_ids[log.item_indices[indices]], days, responses[indices], len(creatives)
    )


def analyze_daily_rows(panel: AccountPanel) -> Carryover:
    impressions, clicks = (panel.get_metric(role).clip(0) for role in ("impressions", "clicks"))
    is_known = ~(panel.compute_missing_mask("impressions") | panel.compute_missing_mask("clicks"))
    impressions, clicks = impressions * is_known, clicks * is_known
    is_eligible = ((clicks >= MIN_DAILY_CLICKS) & (impressions > 0)).sum(axis=1) >= MIN_DAY_COUNT
    indices = np.argsort(-clicks.sum(axis=1) * is_eligible, kind="stable")
    indices = indices[: min(is_eligible.sum(), _MAX_DAILY_CREATIVE_COUNT)]
    pairs = {}
    if panel.history.is_daily and len(indices) > 1:
        effects = estimate_daily_effects(impressions[indices], clicks[indices])
        pairs = _list_pairs(effects, label_ads(panel.history.ads)[indices].to_list())
    if not pairs:
        raise InsufficientDataError(Message("carryover.too_few_days", source=panel.history.name))
    return Carryover("daily", _sort_pairs(pairs), len(indices), len(clicks) - len(indices))


def _list_pairs(effects: CrossEffects, names: Sequence[str]) -> dict[tuple[int, int], CrossEffect]:
    is_significant, pairs = effects.find_significant_pairs(), {}
    for source, target in np.argwhere(np.isfinite(effects.z_scores)).tolist():
        key = (source, target)
        log_ratios = effects.log_ratios[key] + NORMAL_QUANTILE * effects.standard_errors[key] * np.array([0, -1, 1])
        pairs[key] = CrossEffect(
            names[source],
            names[target],
            Estimate(*np.expm1(log_ratios.clip(-10, 10)).tolist()),
            float(effects.half_lives[key]),
            abs(float(effects.z_scores[key])),
            bool(is_significant[key]),
        )
    return pairs


def _sort_pairs(pairs: dict[tuple[int, int], CrossEffect]) -> tuple[CrossEffect, ...]:
    return tuple(sorted(pairs.values(), key=lambda pair: -pair.strength))
