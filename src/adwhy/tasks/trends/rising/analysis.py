"""List the rising terms, each with the terms that explain it."""

import numpy as np
import polars as pl

from adwhy.tasks.trends.config import ContextMethod
from adwhy.tasks.trends.results import ContextTerm, RisingTerm
from adwhy.tasks.trends.rising.context import describe_candidates
from adwhy.tasks.trends.rising.corpus import Corpus
from adwhy.tasks.trends.rising.detection import find_rising_terms

_MAX_TERM_COUNT, _MAX_CONTEXT_COUNT = 20, 3
_MIN_CONTEXT_VOLUME = 2
_MIN_SALIENCE = 0.1
"""A term that is hardly more common beside the rising one than before, or than elsewhere, explains nothing."""


def explain_rising_terms(corpus: Corpus, method: ContextMethod) -> tuple[RisingTerm, ...]:
    indices, p_values = find_rising_terms(corpus)
    return tuple(
        _explain_term(corpus, int(index), float(p_value), method)
        for index, p_value in zip(indices[:_MAX_TERM_COUNT], p_values, strict=False)
    )


def _explain_term(corpus: Corpus, term_index: int, p_value: float, method: ContextMethod) -> RisingTerm:
    text_indices = corpus.texts_by_term[[term_index]].indices
    recent, expected = corpus.recent_volumes[text_indices], corpus.expected_volumes[text_indices]
    context: list[ContextTerm] = []
    example_weights = np.maximum(recent - expected, 0)
    if candidates := describe_candidates(corpus, term_index):
        scores = candidates.compute_scores(method)
        order = np.argsort(-scores, kind="stable")
        is_supported = np.round(candidates.shares * recent.sum(), 6) >= _MIN_CONTEXT_VOLUME
        order = order[(is_supported & (candidates.saliences >= _MIN_SALIENCE))[order]][:_MAX_CONTEXT_COUNT]
        for index in order:
            quiet_share = float(candidates.quiet_shares[index]) if expected.any() else None
            term = corpus.terms[int(candidates.term_indices[index])]
            context.append(ContextTerm(term, float(scores[index]), float(candidates.shares[index]), quiet_share))
        context_counts = corpus.incidence[text_indices][:, candidates.term_indices[order]].sum(axis=1)
        example_weights = example_weights * (1 + 10 * context_counts)
    lines = pl.Series(corpus.texts[int(text_indices[example_weights.argmax()])].splitlines())
    has_term = lines.str.normalize("NFKC").str.to_lowercase().str.contains(corpus.terms[term_index], literal=True)
    example = lines[has_term.arg_max() or 0]
    return RisingTerm(
        corpus.terms[term_index], float(recent.sum()), float(expected.sum()), p_value, tuple(context), example
    )
