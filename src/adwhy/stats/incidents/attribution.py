"""Find the highest scope that explains a shift."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adwhy.stats.arrays import Floats
from adwhy.stats.incidents.hierarchy import Scope, ScopeHierarchy

_LARGE_CHILD_COUNT, _MIN_SHIFTED_CHILD_COUNT = 5, 3


@dataclass(frozen=True)
class WindowEvents:
    """Each row's observed and expected events in one window, shape (row_count,)."""

    observed: Floats
    expected: Floats

    def sum_scope(self, scope: Scope) -> Floats:
        return np.array([self.observed[scope.rows].sum(), self.expected[scope.rows].sum()])

    def compute_excess(self, scope: Scope) -> float:
        return float((self.observed[scope.rows] - self.expected[scope.rows]).sum())


def attribute_shift(
    scope: Scope, events: WindowEvents, hierarchy: ScopeHierarchy, has_evidence: Callable[[Scope], bool]
) -> Scope:
    """Move up from `scope` while the rest of its parent shifts too, and then down while one child alone does."""
    is_drop = events.compute_excess(scope) < 0
    while scope.depth:
        parent = hierarchy.get_scope(scope.depth - 1, scope.start)
        is_whole_parent = events.sum_scope(parent)[1] <= events.sum_scope(scope)[1] * (1 + 1e-9)
        is_shared = _is_shared(scope, parent, events, is_drop) and has_evidence(parent)
        if not (is_whole_parent or is_shared or _is_widespread(parent, events, hierarchy, has_evidence)):
            break
        scope = parent
    for depth in range(scope.depth + 1, len(hierarchy.starts_by_depth)):
        starts = hierarchy.list_child_starts(scope, depth)
        excesses = np.add.reduceat((events.observed - events.expected)[scope.rows], starts - scope.start)
        child = hierarchy.get_scope(depth, int(starts[np.argmin(excesses) if is_drop else np.argmax(excesses)]))
        if not _is_shared(child, scope, events, is_drop) and has_evidence(child):
            scope = scope if _is_widespread(scope, events, hierarchy, has_evidence) else child
    return scope


def _is_widespread(
    parent: Scope, events: WindowEvents, hierarchy: ScopeHierarchy, has_evidence: Callable[[Scope], bool]
) -> bool:
    """Return whether most of the parent's largest children have evidence of their own, though their total is noisy."""
    starts = hierarchy.list_child_starts(parent, parent.depth + 1)
    sizes = np.add.reduceat(events.expected[parent.rows], starts - parent.start)
    indices = np.argsort(-sizes, kind="stable")[: min(_LARGE_CHILD_COUNT, np.count_nonzero(sizes))]
    children = (hierarchy.get_scope(parent.depth + 1, int(start)) for start in starts[indices])
    return len(indices) >= _MIN_SHIFTED_CHILD_COUNT and sum(map(has_evidence, children)) >= _MIN_SHIFTED_CHILD_COUNT


def _is_shared(child: Scope, parent: Scope, events: WindowEvents, is_drop: bool) -> bool:
    """Return whether the parent's other rows are nearer to the child's ratio than to 1, or have no expected events."""
    observed, expected = events.sum_scope(child)
    other_observed, other_expected = events.sum_scope(parent) - (observed, expected)
    if other_expected <= 1e-9 * expected or not expected:
        return True
    ratio = observed / expected
    midpoint = (1 + ratio) / 2 if is_drop else np.sqrt(ratio)
    return bool((other_observed <= midpoint * other_expected) == is_drop)
