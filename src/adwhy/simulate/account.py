"""Simulate campaigns, ad sets and ads with known true rates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit, logit

from adwhy.simulate.ad_copy import TEMPLATES_BY_LANGUAGE, AdCopyTemplates, Language, TrueEffect
from adwhy.simulate.delivery import simulate_delivery
from adwhy.simulate.lifecycle import SimulationConfig

_ADS_PER_AD_SET, _AD_SETS_PER_CAMPAIGN = 12, 3
_BASE_CTR, _BASE_CVR = 0.012, 0.02
_AD_SET_EFFECT_STD, _AD_EFFECT_STD = 0.3, 0.15
"""On the link scale: the standard deviations of an ad set's effect, and of an ad's effect beyond its words."""
_DRAFT_COLUMNS = ("campaign", "ad_set", "audience", "genre", "headline", "description")


@dataclass(frozen=True)
class SimulatedAccount:
    """A simulated account. `daily` and `drafts` resemble a user's files; the other fields are the ground truth."""

    daily: pl.DataFrame
    """A row per ad and day, under an ad platform's headers."""
    drafts: pl.DataFrame
    """Ads that never ran, for the account's ad sets."""
    ad_truth: pl.DataFrame
    """A row per ad: `ad`, the true `ctr` and `cvr` at launch, and the columns of `DeliveryResult.ad_lifecycles`."""
    draft_truth: pl.DataFrame
    """The true `ctr` and `cvr` of each draft."""
    true_effects: tuple[TrueEffect, ...]
    _delayed_conversions: pl.DataFrame = field(repr=False)
    """The conversions in `daily` that were reported late, as in `DeliveryResult`."""
    _copy_templates: AdCopyTemplates = field(repr=False)

    def build_export_snapshot(self, day: date) -> pl.DataFrame:
        """Return `daily` as exported at the end of `day`, without the conversions that were reported later."""
        return _build_export_snapshot(day, self.daily, self._delayed_conversions, self._copy_templates)


def simulate_account(
    *,
    ads: int = 600,
    days: int = 180,
    drafts: int = 12,
    language: Language = "en",
    planted: Sequence[TrueEffect] | None = None,
    habits: SimulationConfig | None = None,
    seed: int = 0,
) -> SimulatedAccount:
    """Simulate an ad account whose words have known effects on the click and conversion rates.

    Parameters
    ----------
    ads : int, default 600
        The number of ads that run.
    days : int, default 180
        The length of the simulated period.
    drafts : int, default 12
        The number of ads that never run.
    language : {"en", "ja"}, default "en"
        The language of the copy and the headers.
    planted : sequence of TrueEffect, optional
        Replaces the language's default word effects. With an empty list, no word has an effect.
    habits : SimulationConfig, optional
        Adds an operator who stops ads with a high CPA, creative fatigue, weekend pauses, campaign end dates and
        delayed conversions.
    seed : int, default 0
        The random seed.

    Returns
    -------
    SimulatedAccount
        The tables `daily` and `drafts`, and the ground truth in `ad_truth`, `draft_truth` and `true_effects`.

    Examples
    --------
    >>> account = adwhy.simulate_account(ads=60)
    >>> adwhy.fit(account.daily).predict(account.drafts)
    """
    rng = np.random.default_rng(seed)
    templates = TEMPLATES_BY_LANGUAGE[language]
    effects = templates.true_effects if planted is None else tuple(planted)
    ad_sets = _generate_ad_sets(max(1, round(ads / _ADS_PER_AD_SET)), templates, rng)
    if habits:  # Several campaigns to a genre, so that some can end.
        campaign_number = pl.int_range(pl.len()).over("genre") // _AD_SETS_PER_CAMPAIGN + 1
        ad_sets = ad_sets.with_columns(campaign=pl.format("{} {}", "genre", campaign_number))
    past_ads = _generate_ads(ad_sets[np.arange(ads) % len(ad_sets)], templates, effects, rng)
    past_ads = past_ads.with_columns(ad=(pl.int_range(ads) + 120_200_000_000_000_001).cast(pl.String))
    draft_ads = _generate_ads(ad_sets[rng.integers(len(ad_sets), size=drafts)], templates, effects, rng)
    delivery = simulate_delivery(past_ads, days, templates.cpm, rng, habits)
    last_day = delivery.daily["day"][-1]
    daily = delivery.daily.select(*templates.headers).rename(templates.headers)
    return SimulatedAccount(
        daily=_build_export_snapshot(last_day, daily, delivery.delayed_conversions, templates),
        drafts=draft_ads.select(pl.col(column).alias(templates.headers[column]) for column in _DRAFT_COLUMNS),
        ad_truth=past_ads.select("ad", "ctr", "cvr").hstack(delivery.ad_lifecycles),
        draft_truth=draft_ads.select("ctr", "cvr"),
        true_effects=effects,
        _delayed_conversions=delivery.delayed_conversions.filter(pl.col("reported") <= last_day),
        _copy_templates=templates,
    )


def _build_export_snapshot(
    day: date, daily: pl.DataFrame, delayed_conversions: pl.DataFrame, copy_templates: AdCopyTemplates
) -> pl.DataFrame:
    pending_row_indices = delayed_conversions.filter(pl.col("reported") > day)["row"].to_numpy()
    pending_counts = pl.Series(np.bincount(pending_row_indices, minlength=len(daily)))
    reported_conversions = (pl.col(copy_templates.headers["conversions"]) - pending_counts).clip(0)
    return daily.with_columns(reported_conversions).filter(pl.col(copy_templates.headers["day"]) <= day)


def _generate_ad_sets(ad_set_count: int, copy_templates: AdCopyTemplates, rng: np.random.Generator) -> pl.DataFrame:
    genres, audiences = list(copy_templates.products), copy_templates.audiences
    genre = [genres[index % len(genres)] for index in range(ad_set_count)]
    audience = [audiences[index % len(audiences)] for index in range(ad_set_count)]
    return pl.DataFrame(
        {
            "campaign": genre,
            "ad_set": [f"{name} {index + 1:02}" for index, name in enumerate(audience)],
            "audience": audience,
            "genre": genre,
            "ctr_intercept": logit(_BASE_CTR) + rng.normal(0, _AD_SET_EFFECT_STD, ad_set_count),
            "cvr_intercept": np.log(_BASE_CVR) + rng.normal(0, _AD_SET_EFFECT_STD, ad_set_count),
        }
    )


def _generate_ads(
    ad_sets: pl.DataFrame, copy_templates: AdCopyTemplates, true_effects: Sequence[TrueEffect], rng: np.random.Generator
) -> pl.DataFrame:
    """Generate an ad, with its true rates, for each row of `ad_sets`."""
    copy_rows = [copy_templates.generate_copy(genre, rng) for genre in ad_sets["genre"]]
    ads = ad_sets.hstack(
        pl.DataFrame(copy_rows, schema={"headline": pl.String, "description": pl.String}, orient="row")
    )
    predictors = ads.select("ctr_intercept", "cvr_intercept").to_numpy() + rng.normal(0, _AD_EFFECT_STD, (len(ads), 2))
    texts = (ads["headline"] + " " + ads["description"]).str.to_lowercase()
    for effect in true_effects:
        effect_mask = texts.str.contains(effect.word, literal=True)
        if effect.audience:
            effect_mask &= ads["audience"] == effect.audience
        predictors[effect_mask.to_numpy()] += (effect.ctr, effect.cvr)
    return ads.with_columns(ctr=pl.Series(expit(predictors[:, 0])), cvr=pl.Series(np.exp(predictors[:, 1])))
