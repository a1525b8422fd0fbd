"""Bubble radii and the choice of links (RePBubLik, Haddadan et al., WSDM 2021).

A page's radius is the expected number of clicks, capped at `step_count`, that a random walk needs to reach the other
group. A walk that reaches a page without links never arrives, so it counts as the cap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from adwhy.stats.arrays import Bools, Floats, Ints

LinkMethod = Literal["gradient", "repbublik"]
_CENTRALITY_CHUNK_SIZE = 256
MAX_CENTRALITY_COST = 2e10
"""The multiplications that RePBubLik's centrality may take: about half a minute."""


@dataclass(frozen=True)
class LinkGraph:
    adjacency: sparse.csr_array
    """Shape (page_count, page_count): 1 for each link, without self-links."""
    is_second_group: Bools


class RandomWalk:
    """The walk on a graph to which links to the other group are added. Their targets do not affect any radius."""

    def __init__(self, graph: LinkGraph, step_count: int) -> None:
        sources, targets = graph.adjacency.nonzero()
        is_internal = graph.is_second_group[sources] == graph.is_second_group[targets]
        self.step_count = step_count
        self.link_counts: Floats = graph.adjacency.sum(axis=1).astype(float)
        self.internal_links = sparse.csr_array(
            (np.ones(is_internal.sum()), (sources[is_internal], targets[is_internal])), shape=graph.adjacency.shape
        )
        self._reversed_links = sparse.csr_array(self.internal_links.T)
        other_group_sizes = np.bincount(graph.is_second_group, minlength=2)[1 - graph.is_second_group]
        self.max_link_counts = self.internal_links.sum(axis=1) + other_group_sizes

    def compute_radii_by_step(self) -> list[Floats]:
        """Return the radii under each cap from 1 to `step_count`."""
        radii: list[Floats] = [np.ones(len(self.link_counts))]
        is_dead_end, divisors = self.link_counts == 0, np.maximum(self.link_counts, 1)
        for _ in range(self.step_count - 1):
            radii.append(1 + (self.internal_links @ radii[-1] + is_dead_end * radii[-1]) / divisors)
        return radii

    def compute_radii(self) -> Floats:
        return self.compute_radii_by_step()[-1]

    def estimate_gains(self, weights: Floats) -> Floats:
        """Return, to first order, how much one more link from each page would lower `weights @ radii`.

        A walk that is on the page with k clicks left takes the new link with probability 1 / (link_count + 1), which
        saves its remaining radius. A dead end's link is always taken, so only the first arrival there counts.
        """
        visits, gains = weights, np.zeros(len(weights))
        for radii in reversed(self.compute_radii_by_step()):
            gains += visits * (radii - 1)
            visits = self._reversed_links @ (visits / np.maximum(self.link_counts, 1))
        return gains / (self.link_counts + 1)

    def compute_centralities(self, is_parochial: Bools) -> Floats:
        """Return for each parochial page the mean, over parochial starts, of the cap less the clicks to reach it."""
        centralities, indices = np.zeros(len(is_parochial)), np.flatnonzero(is_parochial)
        transitions = sparse.csr_array(self.internal_links / np.maximum(self.link_counts, 1)[:, None])
        for start in range(0, len(indices), _CENTRALITY_CHUNK_SIZE):
            targets = indices[start : start + _CENTRALITY_CHUNK_SIZE]
            arrival_probabilities = np.zeros((len(is_parochial), len(targets)))
            # The last two clicks are left for the new link and its target.
            for _ in range(self.step_count - 2):
                arrival_probabilities = transitions @ arrival_probabilities
                arrival_probabilities[targets, np.arange(len(targets))] = 1
                centralities[targets] += arrival_probabilities[is_parochial].mean(axis=0)
        return centralities


def find_parochial_pages(radii: Floats, step_count: int) -> Bools:
    return radii >= step_count / 2


def add_links(walk: RandomWalk, is_parochial: Bools, method: LinkMethod) -> Iterator[int]:
    """Add the best link to `walk` and yield its source, until no link lowers the parochial pages' mean radius."""
    weights, initial_counts = is_parochial / is_parochial.sum(), walk.link_counts.copy()
    centralities = walk.compute_centralities(is_parochial) if method == "repbublik" else None
    while True:
        if centralities is None:
            scores = walk.estimate_gains(weights)
        else:
            scores = centralities / ((initial_counts + 1) * (1 + walk.link_counts - initial_counts))
        scores[walk.link_counts >= walk.max_link_counts] = 0
        if scores[source := int(scores.argmax())] <= 0:
            return
        walk.link_counts[source] += 1
        yield source


def choose_targets(graph: LinkGraph, sources: list[int]) -> list[int]:
    """Choose for each source a new target in the other group: the one that most of its neighbors link to.

    Neighbors are the pages that it links to or from. Ties go to the page with the most inbound links.
    """
    adjacency, reversed_adjacency = graph.adjacency, sparse.csr_array(graph.adjacency.T)
    inbound_counts: Ints = reversed_adjacency.sum(axis=1)
    added_targets: dict[int, list[int]] = {}
    targets = []
    for source in sources:
        outbound = adjacency[[source]]
        scores = ((outbound + reversed_adjacency[[source]]) @ adjacency).toarray()[0]
        scores = scores + inbound_counts / (inbound_counts.max() + 1)
        scores[graph.is_second_group == graph.is_second_group[source]] = -1
        scores[[*outbound.indices, *added_targets.setdefault(source, [])]] = -1
        targets.append(int(scores.argmax()))
        added_targets[source].append(targets[-1])
    return targets
