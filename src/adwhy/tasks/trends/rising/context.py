"""Rank the terms that explain a rising term (after Ponza et al., WSDM 2021)."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy import sparse

from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.trends.config import ContextMethod
from adwhy.tasks.trends.rising.corpus import Corpus

CANDIDATE_COUNT = 30
DAMPING = 0.3
FEATURE_NAMES = (
    *("log_share", "quiet_share", "background_share", "log_specificity"),
    *("log_own_rise", "log_text_count", "log_pagerank"),
)


@dataclass(frozen=True)
class Candidates:
    """The terms that share recent texts with a rising term. Arrays have shape (candidate_count,)."""

    term_indices: Ints
    shares: Floats
    quiet_shares: Floats
    """The part of the rising term's recent and quiet volume that is in texts with the candidate."""
    saliences: Floats
    """How far `shares` exceeds both `quiet_shares` and the candidate's share of all texts."""
    pageranks: Floats
    features: Floats
    """Shape (candidate_count, len(FEATURE_NAMES))."""

    def compute_scores(self, method: ContextMethod) -> Floats:
        if method == "ranker":
            weights = np.exp(self.features @ _load_ranker_weights())
            return np.asarray(weights / weights.sum())
        return self.pageranks if method == "pagerank" else self.shares


def describe_candidates(corpus: Corpus, term_index: int) -> Candidates | None:
    """Return None if the term has no other term beside it in the last period."""
    text_indices = corpus.texts_by_term[[term_index]].indices
    recent, expected = corpus.recent_volumes[text_indices], corpus.expected_volumes[text_indices]
    terms_by_text = corpus.incidence[text_indices]
    joint_volumes = recent @ terms_by_text
    joint_volumes[term_index] = 0
    indices = np.argsort(-joint_volumes, kind="stable")[: min(CANDIDATE_COUNT, np.count_nonzero(joint_volumes))]
    if not len(indices):
        return None
    joint_volumes, joint_expected = joint_volumes[indices], (expected @ terms_by_text)[indices]
    texts_by_candidate = corpus.texts_by_term[indices]
    volumes, expected_volumes = texts_by_candidate @ corpus.recent_volumes, texts_by_candidate @ corpus.expected_volumes
    shares, quiet_shares = joint_volumes / recent.sum(), joint_expected / max(expected.sum(), 1e-9)
    background_shares = np.maximum(volumes - joint_volumes, 0) / max(corpus.recent_volumes.sum() - recent.sum(), 1e-9)
    saliences = np.maximum(shares - np.maximum(quiet_shares, background_shares), 0)
    pageranks = compute_pagerank(_compute_similarities(corpus, texts_by_candidate), saliences + 1e-6, DAMPING)
    smoothing = 0.05 * recent.sum()
    features = [
        *(np.log(shares), quiet_shares, background_shares, np.log(joint_volumes / volumes)),
        np.log((volumes + smoothing) / (expected_volumes + smoothing)),
        np.log(((recent > 0) @ terms_by_text)[indices]),
        np.log(pageranks),
    ]
    return Candidates(indices, shares, quiet_shares, saliences, pageranks, np.stack(features, axis=1))


def compute_pagerank(similarities: Floats, restart_weights: Floats, damping: float) -> Floats:
    """Solve `r = (1 - damping) v + damping P^T r`. A node without edges restarts."""
    restarts, row_sums = restart_weights / restart_weights.sum(), similarities.sum(axis=1, keepdims=True)
    transitions = np.where(row_sums > 0, similarities / np.maximum(row_sums, 1e-12), restarts)
    return np.linalg.solve(np.eye(len(restarts)) - damping * transitions.T, (1 - damping) * restarts)


def _compute_similarities(corpus: Corpus, texts_by_candidate: sparse.csr_array) -> Floats:
    """Return the cosines of the candidates' embeddings, which are their positive PMI with every term."""
    cooccurrences = (texts_by_candidate @ corpus.incidence).toarray()
    expected = np.outer(texts_by_candidate.sum(axis=1), np.diff(corpus.texts_by_term.indptr)) / len(corpus.texts)
    embeddings = np.log(np.maximum(cooccurrences / expected, 1))
    embeddings /= np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)
    return np.asarray(embeddings @ embeddings.T * (1 - np.eye(len(embeddings))))


@cache
def _load_ranker_weights() -> Floats:
    """`benchmarks/trends.py train` learns them from planted causes."""
    weight_by_name = json.loads((files("adwhy.tasks.trends.rising") / "ranker_weights.json").read_bytes())
    return np.array([weight_by_name[name] for name in FEATURE_NAMES])
