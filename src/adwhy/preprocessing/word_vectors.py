"""The frozen, pretrained word vectors that a recurrent encoder adds to its trained embeddings."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.preprocessing.encoders import EncoderBackend
from adwhy.preprocessing.lexicon import Lexicon
from adwhy.preprocessing.tokenization import Word, normalize_word
from adwhy.stats.arrays import Floats

QUANTIZED_STD = 24
"""The standard deviation of the int8 values, which are therefore clipped at about five."""
_MAX_TRAINING_WORD_COUNT = 60_000
_MIN_COVERAGE = 0.2
"""The share of the training texts' words that must have a vector. Punctuation and digits alone give less."""


class WordVectorTable(FrozenModel):
    """A row for each lexicon ID. A saved model has the values in its networks' weights, so it needs no source."""

    trained_feature_count: int
    """Lexicon IDs from this one on were added for their vectors, and have no trained embedding."""
    checksum: str
    """Identifies `initial_values` in checkpoint keys."""
    initial_values: Annotated[bytes, Field(exclude=True, repr=False)] = b""

    def build_matrix(self, feature_count: int, embedding_size: int) -> NDArray[np.int8]:
        """Return shape (feature_count, embedding_size): zero for features without a vector, and after loading."""
        matrix = np.zeros((feature_count, embedding_size), dtype=np.int8)
        matrix.ravel()[: len(self.initial_values)] = np.frombuffer(self.initial_values, dtype=np.int8)
        return matrix


def fit_word_vectors(
    name: str, embedding_size: int, texts: Iterable[list[Word]], lexicon: Lexicon, backend: EncoderBackend
) -> tuple[WordVectorTable, Lexicon]:
    """Return the vectors of the source `name`, and `lexicon` extended by the words that have one."""
    from adwhy.preprocessing.word_vector_sources import load_word_vectors

    counts = Counter(normalize_word(word.text) for words in texts for word in words)
    vectors = load_word_vectors(name, [word for word, _ in counts.most_common(_MAX_TRAINING_WORD_COUNT)], backend)
    coverage = sum(counts[word] for word in vectors) / max(counts.total(), 1)
    if coverage < _MIN_COVERAGE:
        raise InputError(Message("preprocessing.word_vectors_low_coverage", name=name, coverage=coverage))
    features = [f"word {word}" for word in vectors]
    extended_lexicon = lexicon.add_features(features)
    matrix = np.zeros((extended_lexicon.size, embedding_size), dtype=np.int8)
    projected = _project_vectors(np.array([*vectors.values()], dtype=np.float32), embedding_size)
    matrix[extended_lexicon.get_feature_ids(features)] = np.clip(np.rint(QUANTIZED_STD * projected), -127, 127)
    values = matrix.tobytes()
    table = WordVectorTable(
        trained_feature_count=lexicon.size, checksum=hashlib.sha256(values).hexdigest(), initial_values=values
    )
    return table, extended_lexicon


def _project_vectors(vectors: Floats, embedding_size: int) -> Floats:
    """Return the principal components, shape (word_count, embedding_size), with a standard deviation of one.

    A random rotation gives all dimensions about the same variance, so that one quantization scale suits them.
    """
    centered = vectors - vectors.mean(axis=0)
    components = np.linalg.eigh(centered.T @ centered)[1][:, -embedding_size:]
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(embedding_size, components.shape[1])))[0]
    projected = centered @ (components @ rotation.T).astype(np.float32)
    return np.asarray(projected / (projected.std() or 1))
