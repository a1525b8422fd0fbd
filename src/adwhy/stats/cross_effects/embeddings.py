"""The published Hawkes model (Wang et al., WSDM 2021), whose effects and decays are products of embeddings.

logit = the creative's bias + sum over earlier exposures of alpha x exp(-beta x log5(1 + elapsed hours))
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from adwhy.stats.arrays import Floats
from adwhy.stats.cross_effects.exposure_logs import Exposures

_RANK, _MAX_LAG_COUNT, _PENALTY, _ITERATION_COUNT = 4, 20, 1.0, 60
_MIN_BETA, _MAX_BETA = 0.1, 10


def fit_embedding_model(exposures: Exposures) -> tuple[Floats, Floats]:
    """Return the log odds ratio and the half-life in days of an exposure without a response, by source and target."""
    count, creative_ids = exposures.creative_count, exposures.creative_ids
    positions = np.arange(len(creative_ids)) - np.repeat(exposures.user_starts, exposures.user_lengths)
    targets, lags = np.nonzero(positions[:, None] > np.arange(_MAX_LAG_COUNT))
    sources = targets - lags - 1
    pair_ids = (creative_ids[sources] + count * exposures.responses[sources].astype(int)) * count + creative_ids[
        targets
    ]
    log_gaps = np.log1p(24 * (exposures.days[targets] - exposures.days[sources])) / np.log(5)

    def unpack(parameters: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the source and target embeddings of alpha and beta, and those two as matrices."""
        embeddings = parameters[count:].reshape(2, 3 * count, _RANK)
        source_vectors, target_vectors = embeddings[:, : 2 * count], embeddings[:, 2 * count :]
        alpha, beta = source_vectors @ target_vectors.transpose(0, 2, 1)
        return source_vectors, target_vectors, alpha, (1 + beta).clip(_MIN_BETA, _MAX_BETA)

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        source_vectors, target_vectors, alpha, beta = unpack(parameters)
        kernels = np.exp(-beta.ravel()[pair_ids] * log_gaps)
        logits = parameters[creative_ids] + np.bincount(targets, alpha.ravel()[pair_ids] * kernels, len(creative_ids))
        residuals = expit(logits) - exposures.responses
        terms = residuals[targets] * kernels
        gradients = np.array([np.bincount(pair_ids, item, alpha.size) for item in (terms, -terms * log_gaps)])
        gradients = gradients.reshape(2, *alpha.shape)
        gradients[1] *= alpha * (beta > _MIN_BETA) * (beta < _MAX_BETA)
        embedding_gradients = np.hstack([gradients @ target_vectors, gradients.transpose(0, 2, 1) @ source_vectors])
        penalty = _PENALTY * parameters[count:] @ parameters[count:] / 2
        loss = np.logaddexp(0, logits).sum() - logits @ exposures.responses + penalty
        bias_gradients = np.bincount(creative_ids, residuals, count)
        return loss, np.append(bias_gradients, embedding_gradients.ravel() + _PENALTY * parameters[count:])

    initial = np.append(np.full(count, -2.0), np.random.default_rng(0).normal(0, 0.1, 6 * count * _RANK))
    result = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATION_COUNT})
    *_, alpha, beta = unpack(result.x)
    return alpha[:count], (2 ** (np.log(5) / beta[:count]) - 1) / 24
