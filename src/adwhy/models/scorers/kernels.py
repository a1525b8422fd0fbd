"""Gaussian, Matérn and sparse linear kernels, and their inputs."""

from collections.abc import Iterator
from math import sqrt

import numpy as np
from scipy import sparse

from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints, widen_float16

_MAX_ONE_HOT_CATEGORY_COUNT = 24
"""A field with more categories enters only the linear kernel, so it does not interact with other fields."""
_NORMAL_SCORE_BIN_EDGES = np.linspace(-1.5, 1.5, 7)
"""In the linear kernel, a numeric field is the category of the bin that its normal score falls in."""
_DENSE_COLUMN_FRACTION = 0.02
_BLOCK_ELEMENT_COUNT = 65_536
_GAUSSIAN_PRECISION = 1.5


def compute_content_embeddings(
    preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
) -> list[Floats]:
    """Return those that exist of: the text embeddings, the difference of two texts', and the media embeddings."""
    embeddings = []
    if encoded_rows.word_states is not None:
        embeddings.append(widen_float16(encoded_rows.compute_mean_states(row_indices)))
        if len(preprocessor.text_inputs) == 2:
            first, second = np.split(embeddings[0], 2, axis=1)
            embeddings.append(np.hstack([np.abs(first - second), first - second]))
    media_means = [
        widen_float16(files.features[file_indices[row_indices]]).mean(axis=1)
        for files, file_indices in encoded_rows.media
    ]
    return [*embeddings, np.hstack(media_means)] if media_means else embeddings


def normalize_embeddings(embeddings: Floats, mean: Floats, std: Floats) -> Floats:
    """Standardize, then scale to unit length, since a short text's mean state has a larger norm than a long one's."""
    standardized = (embeddings - mean) / std
    return np.asarray(standardized / np.maximum(np.linalg.norm(standardized, axis=1, keepdims=True), 1e-12))


def encode_dense_fields(preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints) -> Floats:
    """Return the numeric features and the one-hot low-cardinality fields. An unknown category is the average."""
    blocks = [encoded_rows.numeric_features[row_indices]]
    numeric_columns = {encoder.column for encoder in preprocessor.numeric_encoders}
    for encoder, ids in zip(preprocessor.categorical_encoders, encoded_rows.category_ids[row_indices].T, strict=True):
        category_count = len(encoder.frequencies)
        if 0 < category_count <= _MAX_ONE_HOT_CATEGORY_COUNT and encoder.column not in numeric_columns:
            blocks.append(np.vstack([[*encoder.frequencies.values()], np.eye(category_count)], dtype=np.float32)[ids])
    return np.hstack(blocks) / sqrt(max(1, encoded_rows.numeric_features.shape[1] + len(blocks) - 1))


def encode_sparse_fields(preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints) -> sparse.csr_array:
    """Return all fields one-hot, shape (row_count, total_category_count). A fully known row has unit length."""
    bin_ids = np.digitize(encoded_rows.numeric_features[row_indices, 1::2], _NORMAL_SCORE_BIN_EDGES) + 1
    ids = np.hstack([encoded_rows.category_ids[row_indices], bin_ids])
    categorical_sizes = [len(encoder.frequencies) + 1 for encoder in preprocessor.categorical_encoders]
    sizes = np.array(categorical_sizes + [len(_NORMAL_SCORE_BIN_EDGES) + 2] * bin_ids.shape[1], int)
    rows, field_indices = np.nonzero(ids)
    columns = (np.cumsum(sizes) - sizes)[field_indices] + ids[rows, field_indices]
    entries = np.full(len(rows), max(1, len(sizes)) ** -0.5, dtype=np.float32)
    return sparse.csr_array((entries, (rows, columns)), shape=(len(row_indices), sizes.sum()))


def join_row_texts(encoded_rows: EncodedRows, row_indices: Ints) -> list[str]:
    """Return each row's texts as one string, without truncation."""
    text_indices = encoded_rows.get_text_indices(row_indices).tolist()
    return ["\n".join(encoded_rows.texts[index] for index in row) for row in text_indices]


def compute_gaussian_kernel(first: Floats, second: Floats) -> Floats:
    """Return the Gaussian kernel of unit vectors, shape (len(first), len(second))."""
    similarities = first @ second.T
    for rows in _iterate_row_blocks(similarities):
        block = similarities[rows]
        block -= 1
        block *= _GAUSSIAN_PRECISION
        np.exp(block, out=block)
    return similarities


def differentiate_gaussian_kernel(
    embeddings: Floats, mean: Floats, std: Floats, support: Floats, coefficients: Floats
) -> Floats:
    """Differentiate the kernel of the normalized `embeddings`, weighted by `coefficients` (row, support)."""
    vectors = normalize_embeddings(embeddings, mean, std)
    gradients = _GAUSSIAN_PRECISION * (compute_gaussian_kernel(vectors, support) * coefficients) @ support
    gradients -= vectors * np.vecdot(vectors, gradients)[:, None]
    norms = np.linalg.norm((embeddings - mean) / std, axis=1, keepdims=True)
    return np.asarray(gradients / std / np.maximum(norms, 1e-12))


def compute_matern_kernel(first: Floats, second: Floats) -> Floats:
    """Return the Matérn 3/2 kernel, which fits both steps and smooth trends, shape (len(first), len(second))."""
    similarities = -2 * first @ second.T
    first_norms, second_norms = np.square(first).sum(axis=1, keepdims=True), np.square(second).sum(axis=1)
    for rows in _iterate_row_blocks(similarities):
        exponents = -2.5 * np.sqrt(np.maximum(similarities[rows] + first_norms[rows] + second_norms, 0))
        similarities[rows] = np.exp(exponents) * (1 - exponents)
    return similarities


def _iterate_row_blocks(matrix: Floats) -> Iterator[slice]:
    """Yield row slices that fit in the CPU cache, which speeds up a chain of elementwise operations."""
    row_count = max(1, _BLOCK_ELEMENT_COUNT // max(1, matrix.shape[1]))
    return (slice(start, start + row_count) for start in range(0, len(matrix), row_count))


class SparseLinearKernel:
    """Dot products of sparse rows. Frequent columns would fill a sparse product, so they are multiplied densely."""

    def __init__(self, features: sparse.csr_array) -> None:
        nonzero_counts = np.bincount(features.indices, minlength=features.shape[1])
        is_frequent = nonzero_counts > _DENSE_COLUMN_FRACTION * features.shape[0]
        self._dense_features, self._sparse_features = features[:, is_frequent].toarray(), features[:, ~is_frequent]
        self._sparse_features_transposed = self._sparse_features.T.tocsr()

    def __call__(self, row_slice: slice) -> Floats:
        """Return the products of the rows `row_slice` with all rows from `row_slice.start` on."""
        sparse_products = (self._sparse_features[row_slice] @ self._sparse_features_transposed).toarray()
        return np.asarray(
            self._dense_features[row_slice] @ self._dense_features[row_slice.start :].T
            + sparse_products[:, row_slice.start :]
        )
