"""Rank users and segments by how much a treatment changes their outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.results import NORMAL_QUANTILE, Estimate
from adwhy.data.ad_identity import factorize_columns
from adwhy.data.column_conflicts import rename_conflicting_columns
from adwhy.data.experiment_data import build_segment_labels
from adwhy.data.feature_matrix import TabularFeatureEncoder
from adwhy.data.table import SourceName, Table
from adwhy.stats import intervals
from adwhy.stats.arrays import Bools, Floats, compute_group_sum
from adwhy.stats.experiments import uplift
from adwhy.stats.experiments.segments import shrink_segment_lifts
from adwhy.stats.learners import assign_random_folds, average_predictions
from adwhy.stats.score_test import ScoreTestResult
from adwhy.tasks.target.treatment_data import MIN_ARM_USER_COUNT, TreatmentData, TreatmentDesign, build_treatment_data

_MIN_OVERLAP_SHARE = 0.25
"""The share of each arm that must have comparable users in the other."""


@dataclass(frozen=True)
class SegmentEffect:
    column: str
    value: str
    users: int
    effect: Estimate
    """Shrunk toward the mean effect over the column's segments."""


@dataclass(frozen=True)
class TargetingResult:
    """An effect is the increase in one user's metric, or its decrease if `lower_is_better`."""

    metric: str
    lower_is_better: bool
    treated: Message
    control: str | Message
    randomised: bool
    fields: tuple[str, ...]
    users: int
    """The number of users that the models were fitted to."""
    average_effect: Estimate
    qini: Estimate
    """The mean height of `curve` above random targeting."""
    beats_random: bool
    p_value: float
    curve: dict[float, Estimate]
    """The Qini curve on held-out users: the gain per user of the population, by the top share that is treated."""
    checks: tuple[uplift.SensitivityResult, ...]
    """Run only for a proxy. Only the models that pass contribute to the ranking."""
    segments: tuple[SegmentEffect, ...]
    """Largest effect first."""
    notices: tuple[Message, ...]
    ranked: pl.DataFrame
    """The rows in their original order, plus `effect` and `rank`. `rank` is null if no model passed."""


def run_targeting(table: Table, design: TreatmentDesign, ranking_table: Table | None = None) -> TargetingResult:
    """Rank the rows of `ranking_table`, or else those of `table` by their out-of-fold effects."""
    data, rng = build_treatment_data(table, design), np.random.default_rng(design.seed)
    encoder = TabularFeatureEncoder.fit(table.take(data.row_indices), data.fields)
    ranking_features = encoder.transform(ranking_table or table)
    features = (encoder.transform(table) if ranking_table else ranking_features)[data.row_indices]
    with progress.track_progress(Message("target.progress"), 2 + 2 * bool(design.proxy)) as advance:
        sample = _build_weighted_sample(features, data, table.name, rng, is_randomized=not design.proxy)
        advance(1)
        effects_by_model, regressors_by_model = {}, {}
        for name in uplift.EFFECT_MODELS:
            effects_by_model[name], regressors_by_model[name] = sample.cross_fit_effects(name)
        advance(1)
        checks = uplift.run_sensitivity_checks(sample, data.outcome, effects_by_model, rng) if design.proxy else []
    failed_models = {check.model for check in checks if not check.survived}
    model_names = [name for name in effects_by_model if name not in failed_models]
    if model_names:
        scores = np.mean([effects_by_model[name] for name in model_names], axis=0)
        regressors = [regressor for name in model_names for regressor in regressors_by_model[name]]
        mean_prediction = average_predictions(regressors, features).mean()
        ranking_scores = average_predictions(regressors, ranking_features) - mean_prediction
    else:
        scores, ranking_scores = np.zeros(len(features)), 0 * ranking_features[:, 0]
    if ranking_table is None:
        ranking_scores[data.row_indices] = scores

    overlap_mask = sample.inverse_propensity_weights > 0
    initial_average_effect = sample.compute_doubly_robust_scores(scores)[overlap_mask].mean()
    gains = sample.compute_doubly_robust_scores(scores + initial_average_effect)[overlap_mask]
    qini, score_test = uplift.estimate_qini_coefficient(scores[overlap_mask], gains, is_cross_fitted=True)
    average_effect = intervals.estimate_mean(gains)
    segments = _estimate_segment_effects(table, data, gains, overlap_mask)
    trimmed_count = int((~overlap_mask).sum())
    return TargetingResult(
        metric=data.metric,
        lower_is_better=data.lower_is_better,
        treated=data.treated_name,
        control=data.control_name,
        randomised=not design.proxy,
        fields=data.fields,
        users=int(overlap_mask.sum()),
        average_effect=average_effect,
        qini=qini,
        beats_random=score_test.is_significant,
        p_value=score_test.p_value,
        curve=uplift.compute_qini_curve(scores[overlap_mask], gains),
        checks=tuple(checks),
        segments=tuple(sorted(segments, key=lambda segment: -segment.effect.value)),
        notices=(Message("target.users_without_overlap", count=trimmed_count),) if trimmed_count else (),
        ranked=_build_ranking_frame(
            (ranking_table or table).cells, ranking_scores, average_effect.value, score_test if model_names else None
        ),
    )


def _build_weighted_sample(
    features: Floats, data: TreatmentData, source_name: SourceName, rng: np.random.Generator, *, is_randomized: bool
) -> uplift.ResidualizedData:
    fold_ids, is_treated = assign_random_folds(len(features), rng), data.is_treated
    if is_randomized:
        weights = 1 / np.where(is_treated, is_treated.mean(), 1 - is_treated.mean())
    else:
        propensities = uplift.estimate_propensities(features, is_treated, fold_ids)
        weights = uplift.compute_trimmed_inverse_propensities(propensities, is_treated)
        overlap_shares = (np.count_nonzero(weights[mask]) / mask.sum() for mask in (is_treated, ~is_treated))
        if min(overlap_shares) < _MIN_OVERLAP_SHARE:
            raise InputError(Message("target.no_overlap", source=source_name, treated=data.treated_name))
    return uplift.residualize_outcomes(features, is_treated, data.outcome, weights, fold_ids)


def _estimate_segment_effects(
    table: Table, data: TreatmentData, gains: Floats, overlap_mask: Bools
) -> Iterator[SegmentEffect]:
    """Estimate segments' effects from `gains`, the doubly robust scores of the rows in `overlap_mask`."""
    scale, is_treated = float(data.outcome.std()), data.is_treated[overlap_mask]
    for column in data.fields:
        labels = build_segment_labels(table, column)[data.row_indices[overlap_mask]]
        first_row_indices, segment_ids = factorize_columns([labels])
        user_counts, treated_counts = np.bincount(segment_ids), compute_group_sum(is_treated, segment_ids)
        mean = compute_group_sum(gains, segment_ids) / user_counts
        # A small segment may not contain a rare outcome yet, so its variance is at least the overall one.
        within_variance = compute_group_sum((gains - mean[segment_ids]) ** 2, segment_ids) / user_counts
        variance = np.maximum(within_variance, gains.var()) / user_counts
        eligible_ids = np.flatnonzero(np.minimum(treated_counts, user_counts - treated_counts) >= MIN_ARM_USER_COUNT)
        if len(eligible_ids) < 2:
            continue
        shrunk_effects = shrink_segment_lifts(
            mean[eligible_ids] / scale, variance[eligible_ids] / scale**2 + 1e-12, np.zeros_like(eligible_ids)
        )
        for segment_id, effect, std in zip(eligible_ids, *(scale * np.array(shrunk_effects)).tolist(), strict=True):
            margin = NORMAL_QUANTILE * std
            estimate = Estimate(effect, effect - margin, effect + margin)
            yield SegmentEffect(
                column, labels[int(first_row_indices[segment_id])], int(user_counts[segment_id]), estimate
            )


def _build_ranking_frame(
    cells: pl.DataFrame, scores: Floats, average_effect: float, score_test: ScoreTestResult | None
) -> pl.DataFrame:
    """Add `effect` and `rank`, with `scores` shrunk to the calibration slope on held-out users."""
    shrinkage_factor = score_test.compute_shrinkage_factor(max_factor=1.5) if score_test else 0
    effect = pl.Series(average_effect + scores * shrinkage_factor)
    rank = effect.rank("min", descending=True) if score_test else pl.lit(None, pl.UInt32)
    return rename_conflicting_columns(cells, {"effect", "rank"}).with_columns(effect=effect, rank=rank)
