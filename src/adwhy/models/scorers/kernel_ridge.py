"""A kernel ridge classifier for labels, stacked with the networks.

It needs far fewer rows for each label than a network does, and has a closed-form solution. The stacking weights are
fitted to both models' held-out predictions.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from adwhy.data.ad_identity import factorize_columns
from adwhy.data.creatives import Creatives
from adwhy.models.backend import Backend, ModelSpec
from adwhy.models.outcomes.base import get_output_sizes
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outputs import Scores
from adwhy.models.scorers import kernels
from adwhy.models.scorers.base import ScorerState, split_columns
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.ngrams import NgramVectorizer
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints, widen_float16
from adwhy.stats.kernel_ridge import optimize_kernel_mixture, solve_kernel_ridge
from adwhy.stats.stacking import fit_stacking_weights

MAX_SUPPORT_VECTOR_COUNT = 20_000
"""Memory grows with the square of this, and time with the cube."""
_KERNEL_SEARCH_ROW_COUNT = 2000
_MAX_NGRAM_COUNT, _MAX_WEIGHT_COUNT = 500_000, 12_000_000
_CHUNK_ROW_COUNT = 1024
_ARRAY_NAMES = ("kernel_weights", "support_weights", "feature_weights", "readout", "intercepts")

Kernel = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class KernelFeaturizer:
    """Converts rows to the inputs of the kernels."""

    ngram_vectorizer: NgramVectorizer
    standardizers: tuple[Floats, ...]
    """For each of `kernels.compute_content_embeddings`, its mean and standard deviation, shape (2, size)."""

    @classmethod
    def fit(
        cls, preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints, max_ngram_count: int
    ) -> "KernelFeaturizer":
        standardizers = tuple(
            np.stack([vectors.mean(axis=0, dtype=float), vectors.std(axis=0, dtype=float).clip(1e-2)], dtype=np.float32)
            for vectors in kernels.compute_content_embeddings(preprocessor, encoded_rows, row_indices)
        )
        texts = kernels.join_row_texts(encoded_rows, row_indices)
        return cls(NgramVectorizer.fit(texts, max_ngram_count), standardizers)

    def compute_dense_features(
        self, preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
    ) -> list[tuple[Floats, Kernel]]:
        """Return the input of each dense kernel, rounded to float16 like the saved support vectors."""
        embeddings = kernels.compute_content_embeddings(preprocessor, encoded_rows, row_indices)
        inputs = [
            (kernels.normalize_embeddings(vectors, *standardizer), kernels.compute_gaussian_kernel)
            for vectors, standardizer in zip(embeddings, self.standardizers, strict=True)
        ]
        field_vectors = kernels.encode_dense_fields(preprocessor, encoded_rows, row_indices)
        inputs.append((field_vectors, kernels.compute_matern_kernel))
        return [(widen_float16(vectors.astype(np.float16)), kernel) for vectors, kernel in inputs if vectors.shape[1]]

    def compute_sparse_features(
        self, preprocessor: Preprocessor, encoded_rows: EncodedRows, row_indices: Ints
    ) -> list[sparse.csr_array]:
        """Return the inputs of the linear kernels, whose weights are stored by feature."""
        blocks = []
        if preprocessor.text_inputs:
            blocks.append(self.ngram_vectorizer.transform(kernels.join_row_texts(encoded_rows, row_indices)))
        field_block = kernels.encode_sparse_fields(preprocessor, encoded_rows, row_indices)
        return [*blocks, field_block] if field_block.shape[1] else blocks


@dataclass(frozen=True)
class KernelRidgeScorer:
    """Its scores are already multiplied by their stacking weight."""

    kind: ClassVar[str] = "kernel_ridge"

    preprocessor: Preprocessor
    output_sizes: dict[str, int]
    """By outcome name, the number of classes."""
    featurizer: KernelFeaturizer
    support_vectors: tuple[Floats, ...]
    """For each dense kernel, (support_count, size) in float16."""
    kernel_weights: Floats
    """(dense_kernel_count,)"""
    support_weights: Floats
    """(support_count, code_size)"""
    feature_weights: Floats
    """(feature_count, code_size) in float16."""
    readout: Floats
    """(code_size, class_count), with the classes of all outcomes concatenated."""
    intercepts: Floats
    """(class_count,)"""

    @cached_property
    def _float32_support_vectors(self) -> list[Floats]:
        return list(map(widen_float16, self.support_vectors))

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        codes = np.zeros((len(row_indices), self.support_weights.shape[1]))
        if features := self.featurizer.compute_sparse_features(self.preprocessor, encoded_rows, row_indices):
            design = sparse.hstack(features, format="csr")
            feature_indices = np.unique(design.indices)
            codes += design[:, feature_indices] @ widen_float16(self.feature_weights[feature_indices])
        inputs = self.featurizer.compute_dense_features(self.preprocessor, encoded_rows, row_indices)
        for (vectors, kernel), support, weight in zip(
            inputs, self._float32_support_vectors, self.kernel_weights.tolist(), strict=True
        ):
            for chunk in _iterate_chunk_slices(len(row_indices)):
                codes[chunk] += weight * (kernel(vectors[chunk], support) @ self.support_weights)
        return split_columns(codes @ self.readout + self.intercepts, self.output_sizes)

    def compute_state_gradients(self, encoded_rows: EncodedRows, output_gradients: Floats) -> Floats:
        """Backpropagate `output_gradients`, shape (row_count, class_count), to each row's mean backbone states."""
        embeddings = kernels.compute_content_embeddings(self.preprocessor, encoded_rows, np.arange(len(encoded_rows)))
        coefficients = (output_gradients @ self.readout.T @ self.support_weights.T).astype(np.float32)

        def differentiate_kernel(index: int) -> Floats:
            support, (mean, std) = self._float32_support_vectors[index], self.featurizer.standardizers[index]
            gradients = kernels.differentiate_gaussian_kernel(embeddings[index], mean, std, support, coefficients)
            return np.asarray(self.kernel_weights[index] * gradients)

        if len(self.preprocessor.text_inputs) != 2:
            return differentiate_kernel(0)
        distance_gradients, difference_gradients = np.split(differentiate_kernel(1), 2, axis=1)
        pair_gradients = distance_gradients * np.sign(np.split(embeddings[1], 2, axis=1)[1]) + difference_gradients
        return differentiate_kernel(0) + np.hstack([pair_gradients, -pair_gradients])

    def export_state(self) -> ScorerState:
        arrays = {name: getattr(self, name) for name in _ARRAY_NAMES}
        arrays |= {
            "ngram_keys": self.featurizer.ngram_vectorizer.keys,
            "ngram_weights": self.featurizer.ngram_vectorizer.idf_weights,
        }
        for name, group in (
            ("standardizers", self.featurizer.standardizers),
            ("support_vectors", self.support_vectors),
        ):
            arrays |= {f"{name}.{index}": array for index, array in enumerate(group)}
        return ScorerState(arrays=arrays)

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        arrays = state.arrays
        standardizers, support_vectors = (
            tuple(arrays[name] for name in sorted(arrays) if name.startswith(prefix))
            for prefix in ("standardizers.", "support_vectors.")
        )
        featurizer = KernelFeaturizer(NgramVectorizer(arrays["ngram_keys"], arrays["ngram_weights"]), standardizers)
        output_sizes = get_output_sizes(spec.outcomes)
        return cls(
            spec.preprocessor, output_sizes, featurizer, support_vectors, *(arrays[name] for name in _ARRAY_NAMES)
        )


def _iterate_chunk_slices(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_ROW_COUNT) for start in range(0, row_count, _CHUNK_ROW_COUNT))


def fit_kernel_ridge_scorer(
    outcomes: Sequence[LabelOutcome],
    creatives: Creatives,
    preprocessor: Preprocessor,
    encoded_rows: EncodedRows,
    row_indices: Ints,
    network_scores: Mapping[str, Floats],
) -> tuple[KernelRidgeScorer, Floats]:
    """Return the scorer, and the stacking weights of the networks, shape (class_count,).

    `network_scores` are by outcome, shape (creative_count, class_count), and NaN where no network held the row out.
    Duplicate rows become one support vector, since a duplicate would leak into the leave-one-out predictions.
    """
    first_indices, support_indices = factorize_columns([creatives.metrics["copy"], *creatives.rows.inputs])
    support_rows, duplicate_counts = row_indices[first_indices], np.bincount(support_indices)
    codes = outcomes[0].label_embeddings[outcomes[0].encode_labels(creatives)]
    target_mean, targets = codes.mean(axis=0), np.zeros((len(support_rows), codes.shape[1]), dtype=np.float32)
    np.add.at(targets, support_indices, (codes - target_mean) / duplicate_counts[support_indices, None])

    max_ngram_count = min(_MAX_NGRAM_COUNT, _MAX_WEIGHT_COUNT // len(target_mean))
    featurizer = KernelFeaturizer.fit(preprocessor, encoded_rows, support_rows, max_ngram_count)
    dense_features = featurizer.compute_dense_features(preprocessor, encoded_rows, support_rows)
    sparse_features = featurizer.compute_sparse_features(preprocessor, encoded_rows, support_rows)
    mixture_weights, noise_variance = _fit_kernel_mixture(dense_features, sparse_features, targets)
    penalties = noise_variance * (0.1 + 0.9 / duplicate_counts)  # Duplicates are not fully independent.
    ridge = solve_kernel_ridge(
        _compute_gram_matrix(dense_features, sparse_features, mixture_weights), targets, penalties
    )

    dense_weights, sparse_weights = np.split(mixture_weights, [len(dense_features)])
    feature_weights = [
        weight * (block.T @ ridge.dual_coefficients)
        for block, weight in zip(sparse_features, sparse_weights, strict=True)
    ]
    predictions = ridge.leave_one_out_predictions[support_indices]
    stacking_results = (
        _fit_stacking_weights(outcome, creatives, predictions, target_mean, network_scores[outcome.name])
        for outcome in outcomes
    )
    readout, intercepts, network_weights = map(np.hstack, zip(*stacking_results, strict=True))
    scorer = KernelRidgeScorer(
        preprocessor=preprocessor,
        output_sizes=get_output_sizes(outcomes),
        featurizer=featurizer,
        support_vectors=tuple(vectors.astype(np.float16) for vectors, _ in dense_features),
        kernel_weights=dense_weights,
        support_weights=ridge.dual_coefficients,
        feature_weights=np.vstack([ridge.dual_coefficients[:0], *feature_weights]).astype(np.float16),
        readout=readout,
        intercepts=intercepts,
    )
    return scorer, network_weights


def _fit_kernel_mixture(
    dense_features: list[tuple[Floats, Kernel]], sparse_features: list[sparse.csr_array], targets: Floats
) -> tuple[Floats, float]:
    """Return the kernels' weights and the noise variance, optimized on a sample of the rows."""
    sample = np.random.default_rng(0).permutation(len(targets))[:_KERNEL_SEARCH_ROW_COUNT]
    gram_matrices = [kernel(vectors[sample], vectors[sample]) for vectors, kernel in dense_features]
    gram_matrices += [kernels.SparseLinearKernel(block[sample])(slice(0, None)) for block in sparse_features]
    return optimize_kernel_mixture(gram_matrices, targets[sample])


def _fit_stacking_weights(
    outcome: LabelOutcome,
    creatives: Creatives,
    leave_one_out_predictions: Floats,
    target_mean: Floats,
    network_scores: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Return one outcome's readout, intercepts and network weights.

    The predictions are calibrated to logits on all rows, then stacked with the networks' on their held-out rows.
    """
    classes, log_prior = outcome.encode_classes(creatives), outcome.class_log_prior
    class_scores = (leave_one_out_predictions + target_mean) @ outcome.readout_matrix
    # The predictions already favor frequent labels, so some or all of the prior is subtracted.
    logits = np.stack([class_scores, -np.broadcast_to(log_prior, class_scores.shape)])
    (scale, prior_weight), intercepts = fit_stacking_weights(
        logits, classes, log_prior, weight_prior_mean=1, weight_prior_std=4, bias_prior_std=0.5
    )
    intercepts -= prior_weight * log_prior
    is_held_out = ~np.isnan(network_scores[:, 0])
    logits = np.stack([scale * class_scores + intercepts, network_scores])[:, is_held_out]
    (ridge_weight, network_weight), _ = fit_stacking_weights(
        logits, classes[is_held_out], log_prior, weight_prior_mean=0.5, weight_prior_std=0.25, bias_prior_std=0
    )
    readout = ridge_weight * scale * outcome.readout_matrix
    return readout, ridge_weight * intercepts + target_mean @ readout, np.full(len(log_prior), network_weight)


def _compute_gram_matrix(
    dense_features: list[tuple[Floats, Kernel]], sparse_features: list[sparse.csr_array], mixture_weights: Floats
) -> Floats:
    """Return the upper triangle of the mixed kernel. It is built in chunks, so only one full matrix is allocated."""
    row_count = (dense_features[0][0] if dense_features else sparse_features[0]).shape[0]
    gram_matrix = np.zeros((row_count, row_count), dtype=np.float32)
    sparse_kernels = list(map(kernels.SparseLinearKernel, sparse_features))
    for chunk in _iterate_chunk_slices(row_count):
        blocks = [kernel(vectors[chunk], vectors[chunk.start :]) for vectors, kernel in dense_features]
        blocks += [kernel(chunk) for kernel in sparse_kernels]
        for block, weight in zip(blocks, mixture_weights, strict=True):
            gram_matrix[chunk, chunk.start :] += weight * block
    return gram_matrix
