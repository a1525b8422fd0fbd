"""Fit the scorers that need no gradient descent. `row_indices` locate `creatives` in `encoded_rows`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adwhy.data.creatives import Creatives
from adwhy.models.backend import ModelSpec
from adwhy.models.ensemble import Combiner, Ensemble
from adwhy.models.joint_regression import fit_joint_regression
from adwhy.models.outcomes.duration import extract_lifetimes
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outcomes.within_group import WithinGroupOutcome
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import Scorer
from adwhy.models.scorers.field_hazards import fit_field_hazards
from adwhy.models.scorers.kernel_ridge import MAX_SUPPORT_VECTOR_COUNT, fit_kernel_ridge_scorer
from adwhy.models.scorers.media_ridge import MediaRidgeScorer, fit_media_coefficients
from adwhy.models.scorers.network import NetworkScorer
from adwhy.models.scorers.sparse_terms import SparseTermScorer, encode_audiences, fit_term_effects
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Ints
from adwhy.stats.families import Observations
from adwhy.stats.splits import Fold

_MAX_REGRESSION_ROW_COUNT = 50_000


def sum_scores(scorers: Sequence[Scorer], encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
    return Combiner().combine_scores({scorer.kind: scorer.score_batch(encoded_rows, row_indices) for scorer in scorers})


def fit_regressions(
    spec: ModelSpec, creatives: Creatives, encoded_rows: EncodedRows, row_indices: Ints
) -> list[Scorer]:
    """Fit the regressions of a rate, a value or a duration, each to the residuals of the earlier ones."""
    if spec.uses_field_hazards:
        creatives, row_indices = _take_latest(creatives, row_indices)
        return [fit_field_hazards(spec, extract_lifetimes(creatives), encoded_rows, row_indices)]
    has_targets = any(isinstance(outcome, WithinGroupOutcome) for outcome in spec.outcomes)
    if not (has_targets and spec.config.architecture.terms and spec.config.training.loss == "likelihood"):
        return []
    scorers: list[Scorer] = [_fit_sparse_terms(spec, creatives, encoded_rows, row_indices)]
    if spec.preprocessor.media_inputs:
        offsets = sum_scores(scorers, encoded_rows, row_indices)
        coefficients = {
            name: fit_media_coefficients(
                spec.preprocessor,
                encoded_rows,
                row_indices[observed_indices],
                observed,
                offsets[name][observed_indices, 0],
            )
            for name, (observed_indices, observed) in _collect_targets(spec, creatives).items()
        }
        scorers.append(MediaRidgeScorer(spec.preprocessor, coefficients))
    creatives, row_indices = _take_latest(creatives, row_indices)
    offsets = sum_scores(scorers, encoded_rows, row_indices)
    return scorers + fit_joint_regression(spec, encoded_rows, row_indices, _collect_targets(spec, creatives), offsets)


def _take_latest(creatives: Creatives, row_indices: Ints) -> tuple[Creatives, Ints]:
    if len(creatives) <= _MAX_REGRESSION_ROW_COUNT:
        return creatives, row_indices
    latest_indices = creatives.find_latest_indices(_MAX_REGRESSION_ROW_COUNT)
    return creatives.take(latest_indices), row_indices[latest_indices]


def _collect_targets(spec: ModelSpec, creatives: Creatives) -> dict[str, tuple[Ints, Observations]]:
    return {
        outcome.name: outcome.extract_observations(creatives)
        for outcome in spec.outcomes
        if isinstance(outcome, WithinGroupOutcome)
    }


def _fit_sparse_terms(
    spec: ModelSpec, creatives: Creatives, encoded_rows: EncodedRows, row_indices: Ints
) -> SparseTermScorer:
    creatives, row_indices = _take_latest(creatives, row_indices)
    effects = fit_term_effects(
        _collect_targets(spec, creatives),
        encoded_rows.build_presence_matrix(row_indices, spec.preprocessor.lexicon.size),
        spec.preprocessor.lexicon.prior_weights,
        encode_audiences(spec.preprocessor, encoded_rows, row_indices),
        by_audience=spec.config.architecture.pooling in ("conditional", "paired"),
    )
    return SparseTermScorer(spec.preprocessor, effects)


def stack_kernel_ridge(
    ensemble: Ensemble, creatives: Creatives, encoded_rows: EncodedRows, row_indices: Ints, folds: Sequence[Fold]
) -> Ensemble:
    """Add a kernel ridge classifier to a label's networks. Network `i` was not trained on `folds[i].test`."""
    labels = [outcome for outcome in ensemble.outcomes if isinstance(outcome, LabelOutcome)]
    sample_indices = np.sort(np.random.default_rng(0).permutation(len(creatives))[:MAX_SUPPORT_VECTOR_COUNT])
    held_out_scores = {
        label.name: np.full((len(sample_indices), len(label.class_log_prior)), np.nan) for label in labels
    }
    for index, fold in enumerate(folds):
        is_held_out = np.isin(sample_indices, fold.test_indices)
        member = ensemble.select_member(index).network_scorer
        for name, scores in member.score_batch(encoded_rows, row_indices[sample_indices[is_held_out]]).items():
            held_out_scores[name][is_held_out] = scores
    scorer, network_weights = fit_kernel_ridge_scorer(
        labels,
        creatives.take(sample_indices),
        ensemble.preprocessor,
        encoded_rows,
        row_indices[sample_indices],
        held_out_scores,
    )
    return replace(
        ensemble, scorers=(scorer, *ensemble.scorers), combiner=Combiner({NetworkScorer.kind: network_weights})
    )
