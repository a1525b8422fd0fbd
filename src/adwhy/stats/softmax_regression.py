"""Multinomial logistic regression on dense and sparse features."""

import numpy as np
import scipy  # Loads `scipy.optimize` lazily.
from scipy import sparse
from scipy.special import log_softmax

from adwhy.stats.arrays import Floats, Ints

_MAX_ITERATION_COUNT, _HISTORY_SIZE = 40, 5


def compute_softmax_logits(dense_features: Floats, sparse_features: sparse.csr_array, weights: Floats) -> Floats:
    """`weights` has shape (dense_size + sparse_size, class_count)."""
    dense_weights, sparse_weights = np.split(weights, [dense_features.shape[1]])
    return np.asarray(dense_features @ dense_weights + sparse_features @ sparse_weights)


def fit_softmax_regression(
    dense_features: Floats, sparse_features: sparse.csr_array, class_ids: Ints, class_count: int
) -> Floats:
    """Return float32 weights under a standard normal prior, so the scale of a feature sets its regularization."""
    row_indices = np.arange(len(class_ids))

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        weights = parameters.reshape(-1, class_count).astype(np.float32)
        log_probabilities = log_softmax(compute_softmax_logits(dense_features, sparse_features, weights), axis=1)
        residuals = np.exp(log_probabilities)
        residuals[row_indices, class_ids] -= 1
        gradient = np.vstack([dense_features.T @ residuals, sparse_features.T @ residuals]).ravel()
        loss = parameters @ parameters / 2 - log_probabilities[row_indices, class_ids].sum(dtype=float)
        return float(loss), gradient + parameters

    solution = scipy.optimize.minimize(
        compute_loss_and_gradient,
        np.zeros((dense_features.shape[1] + sparse_features.shape[1]) * class_count),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATION_COUNT, "maxcor": _HISTORY_SIZE},
    )
    return np.asarray(solution.x.reshape(-1, class_count), dtype=np.float32)
