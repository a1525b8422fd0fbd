"""The features that get an embedding: words, word pairs, and subwords that unseen words share with seen ones."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain, pairwise

import numpy as np

from adwhy.core.frozen_model import FrozenModel
from adwhy.preprocessing.phrases import PhraseSegmenter
from adwhy.preprocessing.tokenization import Word, is_japanese, is_stop_word, normalize_word
from adwhy.stats.arrays import Floats, Ints

FEATURES_PER_WORD = 8
_MIN_DOCUMENT_FREQUENCY = 2
_MAX_FEATURE_COUNT = 50_000
_MIN_JAPANESE_PIECE_FRACTION = 0.2
_PRIOR_WEIGHT_BY_KIND = {"word": 1.0, "shape": 0.05, "stem": 0.05, "piece": 0.05, "pair": 0.02}


@lru_cache(maxsize=262_144)
def _extract_word_features(raw_word: str) -> tuple[str, ...]:
    word = normalize_word(raw_word)
    if is_japanese(word):
        pieces = [*map("".join, pairwise(word)), *word] if len(word) > 1 else [word]
        features = [f"piece {piece}" for piece in pieces]
    else:
        features = [f"stem {word[:4]}", f"shape {min(len(word), 12)} letters"] if len(word) > 4 else []
    if len(raw_word) > 1 and raw_word.isupper():
        features.append("shape capitals")
    if any(map(str.isdigit, word)):
        features.append("shape digits")
    return (f"word {word}", *features)[: FEATURES_PER_WORD - 1]


def _extract_text_features(words: list[Word]) -> list[tuple[str, ...]]:
    normalized_words = [*(normalize_word(word.text) for word in words), ""]
    return [
        (f"pair {first} {second}", *_extract_word_features(word.text))
        for word, (first, second) in zip(words, pairwise(normalized_words), strict=True)
    ]


class Lexicon(FrozenModel):
    document_frequencies: dict[str, int]
    """For each feature, the number of distinct training texts that have it. Its ID is its position, from 1."""
    phrases: PhraseSegmenter = PhraseSegmenter()

    @classmethod
    def fit(cls, texts: Iterable[list[Word]]) -> "Lexicon":
        counts: Counter[str] = Counter()
        for words in (texts := list(texts)):
            counts.update(dict.fromkeys(chain.from_iterable(_extract_text_features(words))).keys())
        top_features = counts.most_common(_MAX_FEATURE_COUNT)
        frequencies = {feature: count for feature, count in top_features if count >= _MIN_DOCUMENT_FREQUENCY}
        return cls(document_frequencies=frequencies, phrases=PhraseSegmenter.fit(texts))

    def add_features(self, features: Iterable[str]) -> "Lexicon":
        """Return a lexicon in which each new feature has a document frequency of zero."""
        added = {feature: 0 for feature in features if feature not in self.document_frequencies}
        return Lexicon(document_frequencies=self.document_frequencies | added, phrases=self.phrases)

    @property
    def size(self) -> int:
        """The number of IDs, including 0, which means no feature."""
        return len(self.document_frequencies) + 1

    @cached_property
    def is_japanese(self) -> bool:
        """Whether much of the text is Japanese, whose words alone have pieces."""
        piece_count = sum(count for feature, count in self.document_frequencies.items() if feature.startswith("piece "))
        return piece_count > _MIN_JAPANESE_PIECE_FRACTION * sum(self.document_frequencies.values())

    @cached_property
    def _feature_ids(self) -> dict[str, int]:
        return {feature: feature_id for feature_id, feature in enumerate(self.document_frequencies, 1)}

    def get_feature_ids(self, features: Iterable[str]) -> list[int]:
        return [self._feature_ids[feature] for feature in features]

    @cached_property
    def prior_weights(self) -> Floats:
        """(size,): the prior probability that each feature has an effect, relative to a whole word's.

        Among co-occurring features, the word gets the effect. A stop word gets none: otherwise the "on" of "on sale"
        and "free shipping on" would be selected as the single cause of both.
        """
        kinds_and_texts = (feature.split(" ", 1) for feature in self.document_frequencies)
        return np.array(
            [1.0, *(0.0 if is_stop_word(text) else _PRIOR_WEIGHT_BY_KIND[kind] for kind, text in kinds_and_texts)]
        )

    def encode(self, texts: Iterable[list[Word]]) -> Ints:
        """Return feature IDs, shape (total_word_count, FEATURES_PER_WORD). Repeated words are looked up once."""
        vocabulary = {"": 0}  # Index 0 follows each text's last word.
        tokens = (token for words in texts for token in (*(word.text for word in words), ""))
        token_ids = np.array([vocabulary.setdefault(token, len(vocabulary)) for token in tokens], dtype=np.int64)
        ids_by_token = np.zeros((len(vocabulary), FEATURES_PER_WORD), dtype=np.int32)
        for row, features in zip(ids_by_token, map(_extract_word_features, vocabulary), strict=True):
            row[1 : 1 + len(features)] = [self._feature_ids.get(feature, 0) for feature in features]

        word_indices, normalized = np.flatnonzero(token_ids), list(map(normalize_word, vocabulary))
        packed_pairs = token_ids[word_indices] << 32 | token_ids[word_indices + 1]
        distinct_pairs, pair_indices = np.unique(packed_pairs, return_inverse=True)
        pair_ids = [
            self._feature_ids.get(f"pair {normalized[pair >> 32]} {normalized[pair & 0xFFFFFFFF]}", 0)
            for pair in distinct_pairs.tolist()
        ]
        feature_ids = ids_by_token[token_ids[word_indices]]
        feature_ids[:, 0] = np.array(pair_ids, dtype=np.int32)[pair_indices]
        return feature_ids

    def get_document_frequency(self, term: tuple[str, ...]) -> int:
        """Return the number of training texts with this normalized word, or with this phrase's rarest word pair."""
        phrase_frequency = min(
            (self.document_frequencies.get(f"pair {first} {second}", 0) for first, second in pairwise(term)), default=0
        )
        # Without its sentence, a Japanese word may be split in two.
        return phrase_frequency or self.document_frequencies.get(f"word {''.join(term)}", 0)
