"""Test interactions against an additive null model, strongest first.

A significant pair is added to the null model, so that its proxies among correlated features are not significant too.
"""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, reduce
from math import comb
from typing import Protocol

import numpy as np

from adwhy.core.results import NORMAL_QUANTILE
from adwhy.explain.interactions.results import InteractionCell
from adwhy.explain.interactions.sets import IndexSet
from adwhy.stats.additive_model import AdditiveNullModel, CandidateTestResult
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.families import Observations
from adwhy.stats.score_test import SIGNIFICANCE_LEVEL
from adwhy.tasks.interactions.features import InteractionFeature

_CROSS_FITTING_VARIANCE_FACTOR = 2.0
"""Members train on each other's test rows, so each spurious similarity of two rows is counted twice."""
_MIN_RELATIVE_STRENGTH = 0.003
"""Relative to the size of the additive effects. On noiseless data, anything smaller is approximation error."""
_MIN_ROW_COUNT_PER_CELL = 3


@dataclass(frozen=True)
class OutcomeContrast:
    """A value or a rate; or one label against the reference label, on the rows that have either."""

    row_indices: Ints
    observations: Observations
    output_index: int = 0
    """The index of the corresponding model output."""


class JointEffects(Protocol):
    """A model's held-out effects. Arrays have shape (row_count, 2, output_size): two independent estimates."""

    def compute_total_effect(self) -> Floats:
        """Return the output, which may lack the main effects."""

    def compute_joint_effect(self, index_set: IndexSet) -> Floats:
        """Return the mixed difference over the set's features. It is zero where one of them is missing."""

    def compute_effect_rms(self, index_set: IndexSet) -> float:
        """Return the root mean square of the joint effect."""


@dataclass(frozen=True)
class InteractionTestResult:
    strength: float
    p_value: float
    is_significant: bool
    cells: tuple[InteractionCell, ...]


class InteractionTester:
    def __init__(
        self,
        features: Sequence[InteractionFeature],
        contrasts: Sequence[OutcomeContrast],
        duplicate_group_ids: Ints,
        differences: JointEffects,
    ) -> None:
        self._features, self._contrasts, self._differences = features, contrasts, differences
        self.feature_count, self.row_count = len(features), len(duplicate_group_ids)
        self._total_effect = differences.compute_total_effect()
        self._assign_bins = cache(lambda index, max_bin_count: features[index].assign_bins(max_bin_count))
        basis = np.hstack([feature.main_effect_basis for feature in features])
        self._null_models = [
            AdditiveNullModel(
                contrast.observations,
                basis[contrast.row_indices],
                self._total_effect[contrast.row_indices, 0, contrast.output_index, None],
                duplicate_group_ids[contrast.row_indices],
            )
            for contrast in contrasts
        ]
        self._is_additive = True
        self._get_score_tests = cache(self._run_score_tests)

    def screen_pairs(self, *, is_marginal: bool) -> tuple[Floats, Floats]:
        """Score the basis products of every pair. Return z-scores and effect sizes, as symmetric matrices.

        Unless `is_marginal`, score only what the model's output leaves unexplained.
        """
        bases = [feature.interaction_basis for feature in self._features]
        stacked_basis = np.hstack(bases)
        incidence = np.repeat(np.eye(len(bases)), [basis.shape[1] for basis in bases], axis=0)
        excess_chi_squares, effect_variances = [], []
        for contrast, null_model in zip(self._contrasts, self._null_models, strict=True):
            columns, precision = stacked_basis[contrast.row_indices], null_model.precision.astype(np.float32)
            if not is_marginal:
                null_model = copy(null_model)
                null_model.add_columns(self._total_effect[contrast.row_indices, :1, contrast.output_index])
            scores = (columns.T * (precision * null_model.residual).astype(np.float32)) @ columns
            information = np.maximum((columns.T**2 * precision) @ columns**2, 1e-6)
            excess = incidence.T @ (scores**2 / information / null_model.residual_variance - 1) @ incidence
            excess_chi_squares.append(excess)
            effect_variances.append(np.maximum(excess, 0) * (null_model.residual_variance / precision.sum()))
        column_counts = incidence.sum(axis=0)
        z_scores = sum(excess_chi_squares) / np.sqrt(2 * len(self._contrasts) * np.outer(column_counts, column_counts))
        return z_scores, np.sqrt(np.mean(effect_variances, axis=0))

    def _run_score_tests(self, index_set: IndexSet, *, is_marginal: bool) -> list[list[CandidateTestResult]]:
        """For each contrast, test the model's joint effect and, for a pair, its basis products.

        Unless `is_marginal`, the null model also includes the rest of the model's output.
        """
        features = [self._features[index] for index in index_set]
        product_bases = _build_product_bases(features) if len(index_set) == 2 else []
        joint_effect, missingness = (
            self._differences.compute_joint_effect(index_set),
            _build_missingness_covariates(features),
        )
        tests_by_contrast = []
        for contrast, null_model in zip(self._contrasts, self._null_models, strict=True):
            row_indices, output_index = contrast.row_indices, contrast.output_index
            remainder = self._total_effect[row_indices, 1, output_index] - joint_effect[row_indices, 1, output_index]
            covariates = (
                missingness[row_indices] if is_marginal else np.column_stack([missingness[row_indices], remainder])
            )
            candidates = [
                joint_effect[row_indices, :1, output_index],
                *(basis.T.take(row_indices, axis=1).T for basis in product_bases),
            ]
            tests_by_contrast.append(
                null_model.test_candidates(
                    candidates, covariates, [_CROSS_FITTING_VARIANCE_FACTOR] + [1.0] * len(product_bases)
                )
            )
        return tests_by_contrast

    def compute_explained_variance(self, pair: IndexSet) -> float:
        """Return the variance that the pair explains beyond the null model. A true pair exceeds its proxies."""
        return sum(
            max(test.effect_size for test in tests) ** 2 for tests in self._get_score_tests(pair, is_marginal=True)
        )

    def test_interaction(self, index_set: IndexSet) -> InteractionTestResult:
        """Call in order of descending strength, pairs first, since a significant pair changes the null model."""
        features = [self._features[index] for index in index_set]
        tests_by_contrast = self._get_score_tests(index_set, is_marginal=self._is_additive)
        # The model's test is one-sided: a negative coefficient contradicts the learned effect.
        p_values = [
            test.p_value
            for tests in tests_by_contrast
            for test in tests
            if not test.coefficient < 0 or test is not tests[0]
        ]
        p_value = min(
            1.0,
            min(p_values, default=1.0) * sum(map(len, tests_by_contrast)) * self._compute_bonferroni_factor(features),
        )
        strength = float(np.sqrt(np.mean([_estimate_effect_variance(*tests) for tests in tests_by_contrast])))
        is_significant = p_value < SIGNIFICANCE_LEVEL and strength > _MIN_RELATIVE_STRENGTH * np.mean(
            [null_model.total_effect_rms for null_model in self._null_models]
        )
        cells = tuple(self._compute_cell_effects(index_set))
        if is_significant and len(index_set) == 2:
            self._is_additive = False
            self._get_score_tests.cache_clear()
            for contrast, null_model in zip(self._contrasts, self._null_models, strict=True):
                null_model.add_columns(_build_product_bases(features)[-1][contrast.row_indices])
        return InteractionTestResult(strength, p_value, bool(is_significant), cells)

    def _compute_bonferroni_factor(self, features: Sequence[InteractionFeature]) -> int:
        """Split the error rate equally between field-field, field-word and word-word pairs."""
        if len(features) > 2:
            return comb(len(self._features), len(features))
        counts = Counter(feature.kind == "word" for feature in self._features)
        family_sizes = (comb(counts[False], 2), counts[False] * counts[True], comb(counts[True], 2))
        return family_sizes[sum(feature.kind == "word" for feature in features)] * sum(map(bool, family_sizes))

    def _compute_cell_effects(self, index_set: IndexSet) -> list[InteractionCell]:
        """Average the first contrast's residuals within each combination of the features' bins."""
        row_indices, null_model = self._contrasts[0].row_indices, self._null_models[0]
        max_bin_counts = {2: (10, 10), 3: (4, 4, 3)}.get(len(index_set), (3, 3, *[2] * len(index_set)))
        bin_indices, bin_names = zip(*map(self._assign_bins, index_set, max_bin_counts), strict=True)
        row_bins = np.stack(bin_indices)[:, row_indices]
        is_binned, shape = (row_bins >= 0).all(axis=0), tuple(map(len, bin_names))
        flat_indices, cell_ids = np.unique(
            np.ravel_multi_index(tuple(row_bins[:, is_binned]), shape), return_inverse=True
        )
        precision = np.bincount(cell_ids, null_model.precision[is_binned])
        effects = np.bincount(cell_ids, (null_model.precision * null_model.residual)[is_binned]) / precision
        margins = NORMAL_QUANTILE * np.sqrt(null_model.residual_variance / precision)
        cell_bins = np.transpose(np.unravel_index(flat_indices, shape)).tolist()
        return [
            InteractionCell(
                tuple(names[index] for names, index in zip(bin_names, indices, strict=True)),
                tuple(indices),
                float(effect),
                float(margin),
                int(row_count),
            )
            for indices, effect, margin, row_count in zip(
                cell_bins, effects, margins, np.bincount(cell_ids), strict=True
            )
            if row_count >= _MIN_ROW_COUNT_PER_CELL
        ]


def _compute_tensor_product_basis(blocks: Sequence[Floats]) -> Floats:
    """Return every product of one column from each block."""
    return reduce(lambda left, right: (left.T[:, None] * right.T).reshape(-1, len(left)).T, blocks)


def _build_product_bases(features: Sequence[InteractionFeature]) -> list[Floats]:
    """Return the linear products, which need the least evidence, and then all products if there are more."""
    linear_products = _compute_tensor_product_basis([feature.linear_basis for feature in features])
    all_products = _compute_tensor_product_basis([feature.interaction_basis for feature in features])
    return [linear_products] if linear_products.shape == all_products.shape else [linear_products, all_products]


def _build_missingness_covariates(features: Sequence[InteractionFeature]) -> Floats:
    """Return covariates for a correlated feature absorbing the effect of one that is missing."""
    basis = np.hstack([feature.interaction_basis for feature in features])
    return np.hstack(
        [basis[:, :0], *(basis * ~feature.is_known[:, None] for feature in features if not feature.is_known.all())]
    )


def _estimate_effect_variance(model_test: CandidateTestResult, *product_tests: CandidateTestResult) -> float:
    """Estimate the joint effect's variance as its covariance with held-out outcomes, smoothly floored at zero."""
    covariance = model_test.orthogonal_rms**2 * model_test.coefficient
    error = model_test.orthogonal_rms**2 * model_test.standard_error
    return max(
        [(covariance + float(np.hypot(covariance, error))) / 2, *(test.effect_size**2 for test in product_tests[-1:])]
    )
