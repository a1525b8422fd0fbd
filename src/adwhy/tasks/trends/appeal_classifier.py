"""Extend the lexicon by the backbone: a ridge regression that learns from the lexicon's terms and matches."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.core.messages import Message
from adwhy.data.appeals import AppealLexicon
from adwhy.models.backend import load_backend
from adwhy.preprocessing.encoders import TextEncoder
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words
from adwhy.stats.arrays import Floats
from adwhy.tasks.trends.rising.terms import extract_terms

_MAX_WORD_COUNT = 48
_RIDGE_PENALTY = 3.0
_TOTAL_TEXT_WEIGHT = 600
"""The weight of all texts together, where a term has 1. It is fixed, so that one threshold suits any table."""
_MIN_TEXT_SCORE, _MIN_TERM_SCORE = 0.2, 0.4
_MAX_VOCABULARY_SIZE = 1000


@dataclass(frozen=True)
class AppealClassifier:
    lexicon: AppealLexicon
    encoder: TextEncoder
    texts: pl.Series
    weights: Floats
    """Shape (state_size, appeal_count)."""
    intercepts: Floats
    text_embeddings: Floats

    def classify_unmatched_texts(self) -> pl.DataFrame:
        """Return `text_index` and `appeal` for those of `texts` that have no term of the lexicon, but a high score."""
        return self._classify(self.texts, self.text_embeddings, _MIN_TEXT_SCORE)

    def suggest_terms(self) -> dict[str, list[str]]:
        """Return, by appeal, the frequent words of `texts` that the lexicon lacks."""
        counts = extract_terms(self.texts).group_by("term").len().sort("len", "term", descending=[True, False])
        if (terms := counts["term"].head(_MAX_VOCABULARY_SIZE)).is_empty():
            return {}
        matches = self._classify(terms, _embed_texts(self.encoder, terms), _MIN_TERM_SCORE)
        return dict(matches.with_columns(term=terms[matches["text_index"]]).group_by("appeal").agg("term").iter_rows())

    def _classify(self, texts: pl.Series, embeddings: Floats, min_score: float) -> pl.DataFrame:
        scores = embeddings @ self.weights + self.intercepts
        scores[self.lexicon.match_texts(texts)["text_index"].to_numpy()] = 0
        indices = np.flatnonzero(scores.max(axis=1) > min_score)
        appeals = pl.Series(list(self.lexicon.terms_by_appeal))
        return pl.DataFrame({"text_index": indices, "appeal": appeals.gather(scores[indices].argmax(axis=1))})


def fit_appeal_classifier(lexicon: AppealLexicon, texts: pl.Series, encoder_name: str) -> AppealClassifier:
    """A text without a match is an example of no appeal, which keeps the table's ordinary words from scoring."""
    source = PretrainedSource.from_name(encoder_name, Message("trends.backbone_hint"))
    encoder, appeals = load_backend().load_text_encoder(source), np.array(list(lexicon.terms_by_appeal))
    terms = [(term.rstrip("*"), appeal) for appeal, its_terms in lexicon.terms_by_appeal.items() for term in its_terms]
    embeddings = _embed_texts(encoder, pl.concat([pl.Series([term for term, _ in terms]), texts]))
    labels = [*(appeal for _, appeal in terms), *lexicon.tag_texts(texts)["Appeal"].fill_null("")]
    targets = (np.array(labels)[:, None] == appeals).astype(float)
    row_weights = np.repeat([1, _TOTAL_TEXT_WEIGHT / len(texts)], [len(terms), len(texts)])
    mean_embedding, mean_target = (np.average(values, 0, row_weights) for values in (embeddings, targets))
    weighted = (embeddings - mean_embedding).T * row_weights
    gram = weighted @ (embeddings - mean_embedding) + _RIDGE_PENALTY * np.eye(len(weighted))
    weights = np.linalg.solve(gram, weighted @ (targets - mean_target))
    intercepts = mean_target - mean_embedding @ weights
    return AppealClassifier(lexicon, encoder, texts, weights, intercepts, embeddings[len(terms) :])


def _embed_texts(encoder: TextEncoder, texts: pl.Series) -> Floats:
    """Return unit vectors: the mean state of each text's words in the last layer, which is half of a state."""
    words = [split_words(text, _MAX_WORD_COUNT) or split_words(".") for text in texts]
    state_size = encoder.get_state_size()
    states = encoder.compute_word_states(words, state_size, write_cache=True)[:, state_size // 2 :]
    sums = np.add.reduceat(states, np.cumsum([0, *map(len, words[:-1])]), dtype=np.float32)
    return np.asarray(sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9))
