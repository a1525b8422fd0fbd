"""Ranking metrics: pair accuracy, top-pick lift and NDCG."""

import numpy as np

from adwhy.core.results import Estimate
from adwhy.stats import intervals
from adwhy.stats.arrays import (
    Bools,
    Floats,
    Ints,
    compute_group_mean,
    compute_group_sum,
    concatenate_ranges,
    factorize_values,
)
from adwhy.stats.families import Observations

_MAX_PAIR_COUNT = 4_000_000
_MIN_CLUSTER_COUNT = 10


def _list_within_group_pairs(group_ids: Ints) -> tuple[Ints, Ints]:
    """List the pairs of rows within each group, or a random sample if they exceed `_MAX_PAIR_COUNT`."""
    sorted_indices = np.lexsort((np.random.default_rng(0).random(len(group_ids)), group_ids))
    offsets = np.arange(len(sorted_indices))
    partner_counts = np.cumsum(np.bincount(group_ids))[group_ids[sorted_indices]] - offsets - 1
    if partner_counts.sum() > _MAX_PAIR_COUNT:
        partner_counts = np.minimum(partner_counts, max(1, _MAX_PAIR_COUNT // len(sorted_indices)))
    return np.repeat(sorted_indices, partner_counts), sorted_indices[concatenate_ranges(offsets + 1, partner_counts)]


def _compute_significant_pair_mask(observed: Observations, first_indices: Ints, second_indices: Ints) -> Bools:
    """Select the pairs with |z| > 1.96 in a pooled two-sample test. Values need only differ."""
    difference = observed.rate[first_indices] - observed.rate[second_indices]
    if not observed.family.is_count:
        return np.asarray(difference != 0)
    total, exposure = observed.total, observed.exposure
    pooled_rate = (total[first_indices] + total[second_indices]) / (exposure[first_indices] + exposure[second_indices])
    inverse_exposure = 1 / exposure[first_indices] + 1 / exposure[second_indices]
    return np.abs(difference) > 1.96 * np.sqrt(observed.family.compute_unit_variance(pooled_rate) * inverse_exposure)


def estimate_pair_accuracy(observed: Observations, scores: Floats) -> Estimate | None:
    """Estimate the share of significantly different within-group pairs that are ordered correctly. Ties count half."""
    first_indices, second_indices = _list_within_group_pairs(observed.group_ids)
    significant_mask = _compute_significant_pair_mask(observed, first_indices, second_indices)
    pairs = np.stack([first_indices, second_indices])[:, significant_mask]
    winner_indices, loser_indices = np.where(observed.rate[pairs[0]] > observed.rate[pairs[1]], pairs, pairs[::-1])
    return estimate_winner_accuracy(winner_indices, loser_indices, observed.group_ids, scores)


def estimate_winner_accuracy(
    winner_indices: Ints, loser_indices: Ints, group_ids: Ints, scores: Floats
) -> Estimate | None:
    """Estimate the share of the given pairs whose winner has the higher score. Ties count half."""
    if not len(winner_indices):
        return None
    credits = 0.5 + 0.5 * np.sign(scores[winner_indices] - scores[loser_indices])
    cluster_ids, clusters_per_trial = group_ids[winner_indices], 1
    pair_counts = np.bincount(cluster_ids)
    # With too few groups, or a few that hold most pairs (Kish's effective count), cluster by creative.
    if pair_counts.sum() ** 2 < _MIN_CLUSTER_COUNT * (pair_counts @ pair_counts):
        cluster_ids, clusters_per_trial = np.concatenate([winner_indices, loser_indices]), 2
        credits = np.tile(credits, 2)
    return intervals.estimate_proportion(
        compute_group_sum(credits, cluster_ids),
        compute_group_sum(np.ones_like(credits), cluster_ids),
        clusters_per_trial=clusters_per_trial,
    )


def estimate_top_pick_lift(observed: Observations, scores: Floats) -> Estimate | None:
    """Estimate the summed rate of each group's top-scored creative over the groups' summed mean rates, minus 1.

    A creative with too little exposure for one event at the overall rate is left out: its observed rate is 0 or huge.
    """
    is_measurable = observed.exposure * observed.total.sum() >= observed.exposure.sum()
    observed, scores = observed.select_rows(is_measurable), scores[is_measurable]
    row_mask = np.bincount(observed.group_ids)[observed.group_ids] > 1
    observed, scores = observed.select_rows(row_mask), scores[row_mask]
    if not observed.total.any():
        return None
    group_ids = observed.group_ids
    max_scores = np.full(group_ids.max() + 1, -np.inf)
    np.maximum.at(max_scores, group_ids, scores)
    mean_rates = compute_group_mean(observed.rate, np.ones_like(scores), group_ids)
    top_pick_rates = compute_group_mean(observed.rate, (scores == max_scores[group_ids]).astype(float), group_ids)
    return intervals.estimate_ratio(top_pick_rates - mean_rates, mean_rates)


def compute_ndcg(gains: Floats, scores: Floats) -> float:
    """Compute the normalized discounted cumulative gain. Tied scores share their gains; all-zero gains give 0."""
    discount = 1 / np.log2(np.arange(len(gains)) + 2)
    ideal_dcg = np.sort(gains)[::-1] @ discount
    tie_ids = factorize_values(-scores)
    ranked_gains = compute_group_mean(gains, np.ones_like(gains), tie_ids)[np.sort(tie_ids)]
    return float(ranked_gains @ discount / ideal_dcg) if ideal_dcg else 0.0


def select_ndcg_subsets(gains: Floats) -> dict[str, Ints]:
    """Select the rows for each NDCG: all, those with any gain, and the top 1% by gain. A subset needs two rows."""
    nonzero_indices = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    subsets = {
        "ndcg": np.arange(len(gains)),
        "ndcg_nonzero": nonzero_indices,
        "ndcg_top_1pct": nonzero_indices[: -(-len(gains) // 100)],
    }
    return {name: indices for name, indices in subsets.items() if len(indices) > 1 and len(nonzero_indices)}
