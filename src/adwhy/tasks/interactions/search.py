"""Select the pairs and sets to test, since there are too many to test them all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from adwhy.core.progress import ProgressCallback
from adwhy.explain.interactions.sets import IndexSet, generate_superset_candidates
from adwhy.tasks.interactions.significance import InteractionTester, InteractionTestResult

_TEST_BUDGET = 800_000
"""The row count times the number of tested pairs."""
_UNSCREENED_TEST_BUDGET, _MIN_SCREENING_Z_SCORE = 40_000, 2.5
"""Beyond this budget, a pair is tested only if the model has an effect for it or it passes the screening."""
_MAX_UNSCREENED_PAIR_COUNT, _RERANKED_PAIR_COUNT = 20, 15
_SCREENED_FEATURE_COUNT = 40
_SCREENED_SET_COUNT = 40
_TESTED_SET_COUNT_BY_SIZE = {3: 8, 4: 4, 5: 2}


def search_interactions(
    tester: InteractionTester,
    estimate_strength: Callable[[IndexSet], float],
    method_strengths: Mapping[IndexSet, float] | None,
    advance: ProgressCallback,
) -> dict[IndexSet, InteractionTestResult]:
    """Return results for all pairs and for the promising sets. Untested pairs rank below significant ones.

    `method_strengths` replace the estimated ones, and name the sets. `advance` receives a total of 1.
    """
    feature_count, row_count = tester.feature_count, tester.row_count
    pairs: list[IndexSet] = list(combinations(range(feature_count), 2))
    active_features = set(
        sorted(range(feature_count), key=lambda feature: -estimate_strength((feature,)))[:_SCREENED_FEATURE_COUNT]
    )
    initial_strengths = method_strengths or {
        pair: estimate_strength(pair) if active_features.issuperset(pair) else 0.0 for pair in pairs
    }
    z_scores, effect_sizes = tester.screen_pairs(is_marginal=True)
    tested_pairs = _interleave_rankings(
        pairs,
        [initial_strengths.__getitem__, z_scores.__getitem__],
        int(np.clip(_TEST_BUDGET / row_count, 30, 200)),
    )
    promising_pairs = {
        pair for pair in tested_pairs if initial_strengths[pair] or z_scores[pair] > _MIN_SCREENING_Z_SCORE
    }
    min_count = min(_UNSCREENED_TEST_BUDGET // row_count + 1, _MAX_UNSCREENED_PAIR_COUNT)
    tested_pairs = [pair for rank, pair in enumerate(tested_pairs) if pair in promising_pairs or rank < min_count]
    tested_pairs.sort(
        key=lambda pair: -max(float(effect_sizes[pair]), 0.0 if method_strengths else initial_strengths[pair])
    )
    reranked_pairs = [pair for pair in tested_pairs if pair in promising_pairs][:_RERANKED_PAIR_COUNT]
    results = {}
    for pair in chain(
        _iterate_lazy_greedy(reranked_pairs, tester.compute_explained_variance),
        (pair for pair in tested_pairs if pair not in reranked_pairs),
    ):
        results[pair] = tester.test_interaction(pair)
        advance(1 / len(tested_pairs))

    _, effect_sizes = tester.screen_pairs(is_marginal=False)
    untested_strengths = {
        pair: max(effect_sizes[pair], initial_strengths[pair]) for pair in pairs if pair not in results
    }
    max_strength = min((result.strength for result in results.values() if result.is_significant), default=np.inf)
    scale = min(1.0, max_strength / (max(untested_strengths.values(), default=0.0) + 1e-30))
    results |= {
        pair: InteractionTestResult(float(scale * size), 1.0, False, ()) for pair, size in untested_strengths.items()
    }
    if method_strengths is None:
        return results | _test_higher_order_sets(
            tester, estimate_strength, {pair for pair in pairs if results[pair].p_value < 1}
        )
    for members in (index_set for index_set in method_strengths if len(index_set) > 2):
        is_testable = len(members) in _TESTED_SET_COUNT_BY_SIZE
        results[members] = (
            tester.test_interaction(members) if is_testable else InteractionTestResult(0.0, 1.0, False, ())
        )
    return {members: replace(result, strength=method_strengths[members]) for members, result in results.items()}


def _interleave_rankings(
    index_sets: Sequence[IndexSet], score_functions: Sequence[Callable[[IndexSet], float]], max_set_count: int
) -> list[IndexSet]:
    rankings = [sorted(index_sets, key=score_function, reverse=True) for score_function in score_functions]
    return list(dict.fromkeys(members for rank in zip(*rankings, strict=True) for members in rank))[:max_set_count]


def _iterate_lazy_greedy(
    index_sets: Sequence[IndexSet], compute_gain: Callable[[IndexSet], float]
) -> Iterator[IndexSet]:
    """Yield sets by descending gain. Gains only fall as sets are accepted, so only the top one is recomputed."""
    gains = {members: compute_gain(members) for members in index_sets}
    while gains:
        refreshed_sets = set()
        while (best_set := max(gains, key=gains.__getitem__)) not in refreshed_sets:
            gains[best_set] = compute_gain(best_set)
            refreshed_sets.add(best_set)
        del gains[best_set]
        yield best_set


def _test_higher_order_sets(
    tester: InteractionTester, estimate_strength: Callable[[IndexSet], float], seed_sets: set[IndexSet]
) -> dict[IndexSet, InteractionTestResult]:
    """Grow sets from promising pairs, since an interaction implies one in each of its subsets."""
    results: dict[IndexSet, InteractionTestResult] = {}
    for tested_count in _TESTED_SET_COUNT_BY_SIZE.values():
        candidates = generate_superset_candidates(seed_sets)
        candidates.sort(key=lambda members: -min(map(estimate_strength, combinations(members, len(members) - 1))))
        candidates = sorted(candidates[:_SCREENED_SET_COUNT], key=estimate_strength, reverse=True)
        candidates = list(filter(estimate_strength, candidates))
        size_results = {members: tester.test_interaction(members) for members in candidates[:tested_count]}
        results |= size_results
        seed_sets = {
            members for members in candidates if members not in size_results or size_results[members].p_value < 1
        }
    significant_sets = [set(members) for members, result in results.items() if result.is_significant]
    return {
        members: result
        for members, result in results.items()
        if not any(set(members) < superset for superset in significant_sets)
    }
