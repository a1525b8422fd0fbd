"""A sparse regression on products of features' basis functions, grown greedily as in MARS (Friedman 1991).

Each round multiplies the selected terms by every basis function in one matrix product, and adds the best results.
A term must explain more than its description length, so noise selects almost none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from adwhy.stats.additive_model import orthonormalize_columns
from adwhy.stats.arrays import Floats, Ints
from adwhy.stats.group_intercepts import whiten_within_groups

Term = tuple[int, ...]
"""Indices of factors of distinct features, in ascending order."""

_MAX_ROUND_COUNT, _MAX_TERM_COUNT, _MIN_ROW_COUNT_PER_TERM = 9, 400, 10
_MIN_CANDIDATE_COUNT, _MAX_CANDIDATE_COUNT = 32, 128
_MAX_PARENT_COUNT, _MAX_SEED_PAIR_COUNT, _MAX_ORDER = 200, 120, 5
_MIN_EFFECTIVE_ROW_COUNT = 10
"""A term that rests on fewer rows would extrapolate wildly to others."""
_COLLINEARITY_TOLERANCE = 1e-4
"""A column that keeps less than this share of its squared norm after projection is collinear with the model."""
_MIN_RESIDUAL_SHARE = 1e-7
"""Of the response's variance. Below this, the residual is rounding error."""


@dataclass(frozen=True)
class Factors:
    """Basis functions of mean zero, so that a product has no effect of a lower order among independent features."""

    values: Floats
    """Shape (factor_count, row_count), float32."""
    feature_indices: Ints
    """Shape (factor_count,), ascending."""
    costs: Floats
    """Shape (factor_count,): what each factor adds to the chi-square statistic that a term must exceed."""

    def select_rows(self, row_indices: Ints) -> "Factors":
        return Factors(self.values.take(row_indices, axis=1), self.feature_indices, self.costs)

    def compute_products(self, terms: Sequence[Term]) -> Floats:
        """Return shape (term_count, row_count)."""
        products = self.values[[term[0] for term in terms]]
        for product, term in zip(products, terms, strict=True):
            for factor_index in term[1:]:
                product *= self.values[factor_index]
        return products

    def compute_costs(self, terms: Sequence[Term]) -> Floats:
        costs = self.costs.tolist()
        return np.array([sum(costs[index] for index in term) for term in terms])


def fit_product_terms(
    factors: Factors, main_effect_basis: Floats, response: Floats, precision: Floats, group_ids: Ints
) -> dict[Term, float]:
    """Return the selected terms with their coefficients, beside an intercept per group and `main_effect_basis`.

    `main_effect_basis` has shape (row_count, column_count), and the other arrays (row_count,).
    """

    def project_columns(columns: Floats, bases: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return the whitened columns' residuals from the orthonormal `bases`, and their norms before."""
        columns = whiten_within_groups(columns, precision, group_ids)
        norms = np.sqrt(np.einsum("ij,ij->j", columns, columns) + 1e-20)
        for basis in bases:
            columns -= basis @ (basis.T @ columns)
        return columns, norms

    bases = [orthonormalize_columns(*project_columns(main_effect_basis, []))]
    target, total_norms = project_columns((response / (response.std() or 1)).astype(np.float32)[:, None], bases)
    target = residual = target[:, 0]
    free_row_count = len(response) - int(group_ids.max()) - 1 - bases[0].shape[1]
    max_term_count = min(_MAX_TERM_COUNT, free_row_count // _MIN_ROW_COUNT_PER_TERM)
    terms: list[Term] = []
    candidate_count = _MIN_CANDIDATE_COUNT
    for _ in range(_MAX_ROUND_COUNT):
        if len(terms) >= max_term_count or residual @ residual <= _MIN_RESIDUAL_SHARE * total_norms[0] ** 2:
            break
        weighted_residual = residual * np.sqrt(precision).astype(np.float32)
        candidates = _screen_candidates(factors, terms, weighted_residual, candidate_count)
        columns, norms = project_columns(factors.compute_products(candidates).T, bases)
        indices = _select_forward(
            columns, norms, residual, factors.compute_costs(candidates), free_row_count - len(terms)
        )[: max_term_count - len(terms)]
        if not indices:
            break
        terms += [candidates[index] for index in indices]
        bases.append(orthonormalize_columns(columns[:, indices], norms[indices]))
        residual = residual - bases[-1] @ (bases[-1].T @ residual)
        candidate_count = int(np.clip(3 * len(indices), _MIN_CANDIDATE_COUNT, _MAX_CANDIDATE_COUNT))
    if not terms:
        return {}
    columns = project_columns(factors.compute_products(terms).T, bases[:1])[0]
    noise_variance = float(residual @ residual) / (free_row_count - len(terms))
    coefficients = _eliminate_backward(columns, target, noise_variance * factors.compute_costs(terms))
    return {term: float(value * response.std()) for term, value in zip(terms, coefficients, strict=True) if value}


def _screen_candidates(factors: Factors, terms: Sequence[Term], residual: Floats, max_count: int) -> list[Term]:
    """Return the new terms that correlate most with `residual`, among the products of a parent and one factor."""
    parents = _list_parents(factors, terms)
    weighted_parents = factors.compute_products(parents)
    weighted_parents *= residual
    scores = weighted_parents @ factors.values.T
    variances = np.square(weighted_parents, out=weighted_parents) @ np.square(factors.values).T
    # The penalty is halved, since a correlation with selected terms hides part of a candidate's gain here.
    gains = scores**2 / (variances + 1e-30) - (factors.compute_costs(parents)[:, None] + factors.costs) / 2
    has_feature = np.zeros((len(parents), factors.feature_indices[-1] + 1), dtype=bool)
    for row, parent in zip(has_feature, parents, strict=True):
        row[factors.feature_indices[list(parent)]] = True
    flat_indices = np.flatnonzero(~has_feature[:, factors.feature_indices])
    # A term has several parents, and may be selected already.
    count = min(_MAX_ORDER * (max_count + len(terms)), len(flat_indices))
    flat_indices = flat_indices[np.argpartition(-gains.ravel()[flat_indices], count - 1)[:count]]
    flat_indices = flat_indices[np.argsort(-gains.ravel()[flat_indices], kind="stable")]
    pairs = (divmod(index, len(factors.costs)) for index in flat_indices.tolist())
    ranked_terms = dict.fromkeys(tuple(sorted((*parents[parent], factor))) for parent, factor in pairs)
    selected_terms = set(terms)
    return [term for term in ranked_terms if term not in selected_terms][:max_count]


def _list_parents(factors: Factors, terms: Sequence[Term]) -> list[Term]:
    """Return each factor, pairs of first factors, and the strongest terms whole and with one factor removed.

    The pairs reveal a three-way product that has no two-way effect.
    """
    first_factors = np.flatnonzero(np.diff(factors.feature_indices, prepend=-1)).tolist()
    seed_pairs = ((first, second) for index, second in enumerate(first_factors) for first in first_factors[:index])
    relatives = (relative for term in terms for relative in (term, *combinations(term, len(term) - 1)))
    grown_parents = dict.fromkeys(relative for relative in relatives if 1 < len(relative) < _MAX_ORDER)
    return [
        *((index,) for index in range(len(factors.costs))),
        *dict.fromkeys([*islice(seed_pairs, _MAX_SEED_PAIR_COUNT), *islice(grown_parents, _MAX_PARENT_COUNT)]),
    ]


def _select_forward(columns: Floats, norms: Floats, residual: Floats, costs: Floats, free_row_count: int) -> list[int]:
    """Return column indices in the order of forward selection, which needs only the columns' Gram matrix."""
    gram, scores = (columns.T @ columns).astype(float), (residual @ columns).astype(float)
    squares = float(residual @ residual)
    # A column that is large where the noise is large must explain that much more.
    squared_columns = np.square(columns)
    variance_ratios = np.square(residual) @ squared_columns / (gram.diagonal() * squares / len(residual) + 1e-30)
    fourth_moments = np.einsum("ij,ij->j", squared_columns, squared_columns)
    has_support = gram.diagonal() ** 2 > _MIN_EFFECTIVE_ROW_COUNT * fourth_moments
    thresholds = np.where(has_support, costs * np.maximum(variance_ratios, 1), np.inf)
    indices: list[int] = []
    while len(indices) < min(len(costs), free_row_count - 1):
        is_independent = gram.diagonal() > _COLLINEARITY_TOLERANCE * norms**2
        explained = is_independent * scores**2 / np.maximum(gram.diagonal(), 1e-30)
        gains = explained * (free_row_count - len(indices)) / max(squares, 1e-30) - thresholds
        if gains[index := int(np.argmax(gains))] <= 0:
            break
        indices.append(index)
        slopes, squares = gram[index] / gram[index, index], squares - explained[index]
        gram, scores = gram - np.outer(slopes, gram[index]), scores - slopes * scores[index]
    return indices


def _eliminate_backward(columns: Floats, target: Floats, thresholds: Floats) -> Floats:
    """Return least-squares coefficients, which are zero for each column that explains less than its threshold."""
    gram = (columns.T @ columns).astype(float)
    inverse = np.linalg.inv(gram + 1e-6 * np.diag(gram.diagonal()))
    coefficients, is_kept = inverse @ (target @ columns), np.ones(len(gram), dtype=bool)
    while is_kept.any():
        gains = np.where(is_kept, coefficients**2 / np.maximum(inverse.diagonal(), 1e-30) - thresholds, np.inf)
        if gains[index := int(np.argmin(gains))] > 0:
            break
        slopes, is_kept[index] = inverse[index] / inverse[index, index], False
        inverse, coefficients = inverse - np.outer(slopes, inverse[index]), coefficients - slopes * coefficients[index]
    return np.asarray(coefficients * is_kept)
