"""A ridge logistic regression of stop hazards on all the network's features, and on a few words and field values."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adwhy.core.results import Part
from adwhy.data.run_days import RunDayIndex
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.survival import SurvivalCurves, SurvivalData, fit_linear_hazards
from adwhy.tasks.forecast.config import HORIZON_DAYS, SurvivalConfig
from adwhy.tasks.forecast.features import LandmarkFeatures, Standardizer, featurize_landmarks
from adwhy.tasks.forecast.term_hazards import TermExtractor, TermHazards, list_word_terms

_INTERVAL_ENDS = (1, 3, 7, 30, 60)
_MAX_LANDMARK_COUNT = 20_000
_L2_PENALTY_BY_FEATURE_GROUP = {
    "pauses": 20,
    "weekday": 100,
    "age": 200,
    "conversions": 300,
    "clicks": 1000,
    "spend": 1000,
}
"""They are large because all landmarks of an ad share one stop."""
_LINK_KNOT_QUANTILES, _LINK_PENALTY = (0.3, 0.6, 0.85), 10


def fit_hazard_weights(
    z_scores: Floats, feature_groups: tuple[str, ...], lifetimes: SurvivalData, interval_ends: tuple[int, ...]
) -> Floats:
    """Return the intercepts and then the coefficients, shape (1 + feature_count, interval_count)."""
    design = np.column_stack([np.ones(len(z_scores), dtype=z_scores.dtype), z_scores])
    penalties = np.array([1, *map(_L2_PENALTY_BY_FEATURE_GROUP.get, feature_groups)])
    baseline_logits = lifetimes.compute_life_table_logits(interval_ends)
    events, survived_fractions = lifetimes.discretize_durations(interval_ends)
    offsets = np.broadcast_to(baseline_logits, events.shape)
    weights = fit_linear_hazards(design, offsets, events, survived_fractions, penalties)
    weights[0] += baseline_logits
    return weights


@dataclass(frozen=True)
class _PiecewiseLink:
    """Corrects one interval's logits. However poorly an ad performs, it is stopped only when someone reviews it."""

    knots: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, logits: Floats, events: Floats, survived_fractions: Floats) -> "_PiecewiseLink":
        """Every argument has shape (landmark_count,)."""
        at_risk_logits = logits[events + survived_fractions > 0]
        knots = np.quantile(at_risk_logits if len(at_risk_logits) else [0.0], _LINK_KNOT_QUANTILES)
        basis = _build_link_basis(logits, knots)
        weights = fit_linear_hazards(
            basis, logits[:, None], events[:, None], survived_fractions[:, None], _LINK_PENALTY
        )
        return cls(knots, weights[:, 0])

    def __call__(self, logits: Floats) -> Floats:
        return np.asarray(logits + _build_link_basis(logits, self.knots) @ self.coefficients)


def _build_link_basis(logits: Floats, knots: Floats) -> Floats:
    return np.column_stack([np.ones(len(logits)), logits - knots[1], np.maximum(logits[:, None] - knots, 0)])


@dataclass(frozen=True)
class ExtendedRegression:
    """Each interval has coefficients of its own."""

    config: SurvivalConfig
    interval_ends: tuple[int, ...]
    standardizer: Standardizer
    weights: Floats
    links: tuple[_PiecewiseLink, ...]
    """By interval, for ads that delivered on the landmark's day."""
    term_extractor: TermExtractor
    term_hazards: tuple[TermHazards, ...] = ()
    """Before launch and after it: metrics can reveal later what the words predict. Empty if no term has an effect."""

    @classmethod
    def fit(cls, timeline: RunDayIndex, config: SurvivalConfig) -> "ExtendedRegression":
        all_indices = timeline.find_landmark_indices()
        rng = np.random.default_rng(config.hyperparameters.training.seed)
        is_sampled = rng.random(len(all_indices)) < _MAX_LANDMARK_COUNT / len(all_indices)
        indices = all_indices[is_sampled]
        features, lifetimes = featurize_landmarks(timeline, indices, config), timeline.compute_lifetimes(indices)
        standardizer = Standardizer.fit(features.features)
        z_scores = standardizer(features.features)
        last_end = config.horizon_days[-1]
        interval_ends = (*(end for end in _INTERVAL_ENDS if end < last_end), last_end)
        # Each half of the ads calibrates the other's weights, so that effects which are noise shrink.
        is_first_half = rng.permutation(len(timeline.history.ads))[timeline.ad_indices[indices]] % 2 == 0
        weights, held_out_logits = np.zeros(1), np.zeros((len(indices), len(interval_ends)))
        for mask in (is_first_half, ~is_first_half):
            half_weights = fit_hazard_weights(
                z_scores[mask], features.feature_groups, lifetimes.select_rows(mask), interval_ends
            )
            held_out_logits[~mask] = half_weights[0] + z_scores[~mask] @ half_weights[1:]
            weights = weights + half_weights / 2
        columns = (held_out_logits, *lifetimes.discretize_durations(interval_ends))
        links = tuple(map(_PiecewiseLink.fit, *(values[features.is_delivering].T for values in columns)))
        history = timeline.history
        model = cls(
            config, interval_ends, standardizer, weights, links, TermExtractor.fit(history.inputs, history.roles)
        )
        return model._fit_term_hazards(timeline, all_indices) if history.roles.text or history.roles.field else model

    def _fit_term_hazards(self, timeline: RunDayIndex, landmark_indices: Ints) -> "ExtendedRegression":
        """Count each stop once: in the run's whole life from its launch, and then in consecutive weeks."""
        terms_by_ad = self.term_extractor.extract_terms(timeline.history.inputs)
        week_days, ages = HORIZON_DAYS["short"], timeline.age_days[landmark_indices]
        starts_week = (ages % week_days == 1) & (timeline.inactive_day_counts[landmark_indices] == 0)

        def fit_terms(indices: Ints, horizon_days: int) -> TermHazards:
            lifetimes, ad_indices = timeline.compute_lifetimes(indices), timeline.ad_indices[indices]
            curves = self.predict_curves(featurize_landmarks(timeline, indices, self.config), None, ad_indices)
            stop_counts = lifetimes.event_mask & (lifetimes.durations <= horizon_days)
            expected_counts = curves.compute_cumulative_hazard(lifetimes.durations.clip(max=horizon_days))
            observed, expected = (
                np.bincount(ad_indices, values, len(terms_by_ad)).astype(float)
                for values in (stop_counts, expected_counts)
            )
            return TermHazards.fit(terms_by_ad, observed, expected)

        term_hazards = (
            fit_terms(landmark_indices[ages == 0], self.interval_ends[-1]),
            fit_terms(landmark_indices[starts_week], week_days),
        )
        return replace(self, term_hazards=term_hazards) if any(hazards.effects for hazards in term_hazards) else self

    def uses_part(self, part: Part) -> bool:
        terms = [term for hazards in self.term_hazards for term in hazards.effects]
        if part.start is not None:
            return any(term in terms for term in list_word_terms(part.text))
        return any(column == part.column for column, _ in terms)

    def encode_inputs(self, inputs: pl.DataFrame, *, write_cache: bool = True) -> Floats | None:
        """Return the log hazard ratios before and after launch, shape (row_count, 2)."""
        if not self.term_hazards:
            return None
        terms_by_row = self.term_extractor.extract_terms(inputs)
        return np.column_stack([hazards.compute_log_ratios(terms_by_row) for hazards in self.term_hazards])

    def predict_curves(
        self, landmark_features: LandmarkFeatures, encoded_rows: Floats | None, ad_indices: Ints
    ) -> SurvivalCurves:
        """`ad_indices` gives each landmark's row in `encoded_rows`."""
        logits = self.weights[0] + self.standardizer(landmark_features.features) @ self.weights[1:]
        is_delivering = landmark_features.is_delivering
        for interval_logits, link in zip(logits.T, self.links, strict=True):
            interval_logits[is_delivering] = link(interval_logits[is_delivering])
        curves = SurvivalCurves.from_logits(self.interval_ends, logits)
        if encoded_rows is not None:
            # The first interval holds the probability that an inactive ad has been stopped already.
            curves.hazard_rates[:, 1:] *= np.exp(encoded_rows[ad_indices, 1 * landmark_features.is_launched, None])
        return curves
