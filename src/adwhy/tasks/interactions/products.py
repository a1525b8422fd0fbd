"""The default method: cross-fitted sparse products of the features' basis functions, beside an additive model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from adwhy.core.progress import ProgressCallback
from adwhy.explain.interactions.sets import IndexSet, iterate_subsets
from adwhy.stats.additive_model import compute_working_response
from adwhy.stats.arrays import Floats, Ints, factorize_values
from adwhy.stats.product_regression import Factors, fit_product_terms
from adwhy.stats.splits import build_grouped_folds
from adwhy.tasks.interactions.features import InteractionFeature
from adwhy.tasks.interactions.significance import OutcomeContrast

_FOLD_COUNT = 3
_MAX_TRAINING_ROW_COUNT = 7000
"""For each fold. The tests still use every row."""
_MAX_FACTOR_COUNT, _MIN_FACTOR_COUNT_PER_FEATURE = 320, 2


class ProductEffects:
    """Scores each row with the terms that were fitted without it. It implements `JointEffects`.

    Every factor has mean zero, so a set's mixed difference is exactly the sum of the terms that contain the set.
    """

    def __init__(
        self,
        features: Sequence[InteractionFeature],
        contrasts: Sequence[OutcomeContrast],
        duplicate_group_ids: Ints,
        seed: int,
        advance: ProgressCallback,
    ) -> None:
        """`advance` receives a total of 1."""
        self._contrasts, self._shape = contrasts, (len(duplicate_group_ids), 2, contrasts[-1].output_index + 1)
        factors, rng = _build_factors(features), np.random.default_rng(seed)
        basis = np.hstack([feature.main_effect_basis for feature in features])
        self._effects_by_contrast: list[dict[IndexSet, Floats]] = []
        """The held-out sum of the terms that have exactly these features, shape (contrast_row_count,)."""
        self._variances: dict[IndexSet, float] = defaultdict(float)
        for contrast in contrasts:
            row_indices = contrast.row_indices
            effects: dict[IndexSet, Floats] = {}
            for members, test_indices, values in _cross_fit_terms(factors, basis, contrast, duplicate_group_ids, rng):
                if members not in effects:
                    effects[members] = np.zeros(len(row_indices), dtype=np.float32)
                effects[members][test_indices] += values
            self._effects_by_contrast.append(effects)
            for members, values in effects.items():
                variance = float(values @ values) / len(values) / len(contrasts)
                for subset in iterate_subsets(members):
                    self._variances[subset] += variance
            advance(1 / len(contrasts))

    def compute_total_effect(self) -> Floats:
        return self.compute_joint_effect(())

    def compute_joint_effect(self, index_set: IndexSet) -> Floats:
        output = np.zeros((self._shape[0], 1, self._shape[2]), dtype=np.float32)
        for contrast, effects in zip(self._contrasts, self._effects_by_contrast, strict=True):
            supersets = (values for members, values in effects.items() if set(index_set) <= set(members))
            output[contrast.row_indices, 0, contrast.output_index] = sum(supersets)
        return np.broadcast_to(output, self._shape)

    def compute_effect_rms(self, index_set: IndexSet) -> float:
        return float(np.sqrt(self._variances.get(index_set, 0.0)))


def _cross_fit_terms(
    factors: Factors, basis: Floats, contrast: OutcomeContrast, duplicate_group_ids: Ints, rng: np.random.Generator
) -> Iterator[tuple[IndexSet, Ints, Floats]]:
    """Yield each fitted term's features, the contrast's rows that it was not fitted on, and its values there."""
    row_indices, observations = contrast.row_indices, contrast.observations
    basis = basis if len(row_indices) == len(basis) else basis[row_indices]
    response, precision = compute_working_response(observations, basis)
    for fold in build_grouped_folds(duplicate_group_ids[row_indices], observations.group_ids, _FOLD_COUNT, rng):
        if not len(indices := np.sort(rng.permutation(fold.train_indices)[:_MAX_TRAINING_ROW_COUNT])):
            continue
        coefficients = fit_product_terms(
            factors.select_rows(row_indices[indices]),
            basis[indices],
            response[indices],
            precision[indices],
            factorize_values(observations.group_ids[indices]),
        )
        products = factors.select_rows(row_indices[fold.test_indices]).compute_products(list(coefficients))
        for (term, coefficient), values in zip(coefficients.items(), products, strict=True):
            yield tuple(factors.feature_indices[list(term)].tolist()), fold.test_indices, coefficient * values


def _build_factors(features: Sequence[InteractionFeature]) -> Factors:
    """A wide table gets fewer factors per feature. A higher degree, or one of more categories, costs more."""
    counts = np.array([feature.factor_basis.shape[1] for feature in features])
    limit = int(counts.max())
    while limit > _MIN_FACTOR_COUNT_PER_FEATURE and counts.clip(max=limit).sum() > _MAX_FACTOR_COUNT:
        limit -= 1
    counts = counts.clip(max=limit)
    choice_counts = [
        np.arange(1, count + 1) ** 2 if feature.kind == "number" else np.full(count, count)
        for feature, count in zip(features, counts, strict=True)
    ]
    return Factors(
        np.ascontiguousarray(np.vstack([feature.factor_basis[:, :limit].T for feature in features])),
        np.repeat(np.arange(len(features)), counts),
        2 * np.log(max(len(features), 5) * np.concatenate(choice_counts)),
    )
