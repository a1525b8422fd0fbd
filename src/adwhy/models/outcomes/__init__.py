"""The outcome types, and the resolution of a table's outcomes."""

from typing import Annotated

import numpy as np
from pydantic import Field

from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import MIN_CREATIVE_COUNT, Creatives
from adwhy.data.table import SourceName
from adwhy.models.outcomes.base import HeldOutPredictions, Outcome
from adwhy.models.outcomes.daily_noise import estimate_daily_noise_std
from adwhy.models.outcomes.duration import DurationOutcome, extract_lifetimes
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outcomes.label_resolution import build_label_outcomes
from adwhy.models.outcomes.ordinal import OrdinalOutcome
from adwhy.models.outcomes.parent import ParentLabelOutcome
from adwhy.models.outcomes.preference import PreferenceOutcome
from adwhy.models.outcomes.within_group import RateOutcome, ValueOutcome
from adwhy.stats.group_intercepts import estimate_random_effect_std

__all__ = ["AnyOutcome", "HeldOutPredictions", "Outcome", "resolve_outcomes"]

AnyOutcome = Annotated[
    RateOutcome
    | PreferenceOutcome
    | ValueOutcome
    | LabelOutcome
    | ParentLabelOutcome
    | OrdinalOutcome
    | DurationOutcome,
    Field(discriminator="kind"),
]
_MIN_EVENT_COUNT = 5
_VIDEO_RATES = (
    RateOutcome(name="hook_rate", family_name="binomial", event_metric="hook_plays", exposure_metric="impressions"),
    RateOutcome(name="hold_rate", family_name="binomial", event_metric="hold_plays", exposure_metric="hook_plays"),
)


def resolve_outcomes(creatives: Creatives, config: ModelConfig, table_name: SourceName) -> list[AnyOutcome]:
    """Return the outcomes to train, the main one first."""
    metrics = creatives.metrics
    outcomes: list[AnyOutcome]
    if "label" in metrics:
        outcomes = [*build_label_outcomes(metrics, config, table_name)]
    elif "value" in metrics:
        outcomes = [_build_value_outcome(creatives, table_name)]
    elif "duration" in metrics:
        outcomes = [_build_duration_outcome(creatives, table_name)]
    elif creatives.is_from_pairs.all():
        outcomes = [PreferenceOutcome(preference_scale=1 / _compute_rating_std(creatives, table_name))]
    else:
        outcomes = [*_build_rate_outcomes(creatives, config, table_name)]
    if selected := [outcome for outcome in outcomes if config.outcomes.outcome in (None, outcome.name)]:
        if isinstance(rate := selected[0], RateOutcome):
            rate = rate.replace(daily_noise_std=estimate_daily_noise_std(rate, creatives))
            selected[0] = _add_preference_scale(rate, creatives, table_name) if creatives.is_from_pairs.any() else rate
        return selected
    names = [outcome.name for outcome in outcomes]
    raise InputError(
        Message("models.outcome_unavailable", source=table_name, name=config.outcomes.outcome, names=names)
    )


def _compute_rating_std(creatives: Creatives, table_name: SourceName) -> float:
    """Return the standard deviation of the ratings within their groups, whose means are zero."""
    ratings = creatives.metrics["preference"].drop_nulls().to_numpy()
    if not ratings.any():
        raise InsufficientDataError(Message("models.balanced_pairs", source=table_name))
    group_count = len(np.unique(creatives.group_ids[creatives.is_from_pairs]))
    return float(np.sqrt(ratings @ ratings / (len(ratings) - group_count)))


def _add_preference_scale(outcome: RateOutcome, creatives: Creatives, table_name: SourceName) -> RateOutcome:
    """Pairs do not say by how much an ad won, so their ratings are given the variance of the measured true rates."""
    if outcome.loss != "likelihood":
        raise InputError(Message("models.pairs_with_published_loss", source=table_name, loss=outcome.loss))
    _, observed = outcome.extract_measured_observations(creatives)
    random_effect_std = estimate_random_effect_std(observed, np.zeros(len(observed.total)))
    return outcome.replace(preference_scale=random_effect_std / _compute_rating_std(creatives, table_name))


def _build_value_outcome(creatives: Creatives, table_name: SourceName) -> ValueOutcome:
    values = creatives.metrics["value"].to_numpy()
    if np.ptp(values) == 0:
        raise InputError(Message("models.constant_value", source=table_name))
    return ValueOutcome(mean=values.mean(), std=values.std())


def _build_duration_outcome(creatives: Creatives, table_name: SourceName) -> DurationOutcome:
    lifetimes = extract_lifetimes(creatives)
    if (event_count := lifetimes.event_mask.sum()) < _MIN_EVENT_COUNT:
        raise InputError(
            Message("models.too_few_events", source=table_name, count=int(event_count), min_count=_MIN_EVENT_COUNT)
        )
    if np.ptp(lifetimes.durations) == 0:
        raise InputError(Message("models.constant_duration", source=table_name))
    return DurationOutcome.from_lifetimes(lifetimes)


def _build_rate_outcomes(creatives: Creatives, config: ModelConfig, table_name: SourceName) -> list[RateOutcome]:
    totals = {
        role: creatives.metrics[role].sum()
        for role in ("impressions", "clicks", "conversions")
        if role in creatives.metrics
    }
    if totals.get("clicks", 0) > totals.get("impressions", np.inf):
        raise InputError(
            Message(
                "models.clicks_exceed_impressions",
                source=table_name,
                clicks=totals["clicks"],
                impressions=totals["impressions"],
            )
        )
    candidates = [
        RateOutcome(
            name="ctr",
            family_name="binomial",
            event_metric="clicks",
            exposure_metric="impressions",
            loss=config.training.loss,
        ),
        RateOutcome(
            name="cvr",
            family_name="poisson",
            event_metric="conversions",
            exposure_metric="clicks" if totals.get("clicks") else "impressions",
            loss=config.training.loss,
        ),
    ]
    rates = [rate for rate in candidates if totals.get(rate.event_metric) and totals.get(rate.exposure_metric)]
    if config.training.loss == "likelihood":
        rates += [rate for rate in _VIDEO_RATES if _count_creatives_with(creatives, rate) >= MIN_CREATIVE_COUNT]
    if rates:
        return rates
    raise InsufficientDataError(Message("models.no_events", source=table_name))


def _count_creatives_with(creatives: Creatives, rate: RateOutcome) -> int:
    return int((creatives.metrics[rate.event_metric] > 0).sum()) if rate.event_metric in creatives.metrics else 0
