"""Multi-target kernel ridge regression, with closed-form leave-one-out predictions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # Loads its submodules lazily.
from scipy.special import softmax

from adwhy.stats.arrays import Floats

_INITIAL_NOISE_VARIANCE, _MIN_NOISE_VARIANCE, _MAX_NOISE_VARIANCE = 0.3, 0.01, 30.0
_MAX_EVALUATIONS_PER_KERNEL = 10


class KernelRidgeResult(NamedTuple):
    dual_coefficients: Floats
    """Shape (rows, targets). A prediction is the kernel values with the training rows times these."""
    leave_one_out_predictions: Floats
    """Shape (rows, targets)."""


def solve_kernel_ridge(kernel: Floats, targets: Floats, noise_variance: Floats) -> KernelRidgeResult:
    """Solve with `noise_variance`, shape (rows,), and the upper triangle of the float32 `kernel`, shape (rows, rows).

    `kernel` is overwritten: at 20,000 rows a copy would take 1.6 GB.
    """
    kernel[np.diag_indices(len(kernel))] += noise_variance
    cholesky_factor, error_code = scipy.linalg.lapack.spotrf(kernel.T, lower=True, overwrite_a=True)
    if error_code:
        raise np.linalg.LinAlgError("The kernel is not positive definite")
    coefficients, _ = scipy.linalg.lapack.spotrs(cholesky_factor, targets, lower=True)
    inverse, _ = scipy.linalg.lapack.strtri(cholesky_factor, lower=True, overwrite_c=True)
    return KernelRidgeResult(coefficients, targets - coefficients / np.einsum("ij,ij->j", inverse, inverse)[:, None])


def optimize_kernel_mixture(kernels: Sequence[Floats], targets: Floats) -> tuple[Floats, float]:
    """Return the kernel weights, which sum to 1, and the noise variance that minimize the leave-one-out error."""

    def decode_parameters(log_parameters: Floats) -> tuple[Floats, float]:
        return softmax(np.append(0, log_parameters[1:])).astype(np.float32), float(np.exp(log_parameters[0]))

    def compute_leave_one_out_error(log_parameters: Floats) -> float:
        shares, noise_variance = decode_parameters(log_parameters)
        mixture = sum((share * kernel for share, kernel in zip(shares, kernels, strict=True)), np.float32(0))
        result = solve_kernel_ridge(np.asarray(mixture), targets, np.array(noise_variance))
        return float(np.sum((result.leave_one_out_predictions - targets) ** 2))

    initial_parameters = np.append(np.log(_INITIAL_NOISE_VARIANCE), np.zeros(len(kernels) - 1))
    simplex = np.vstack([initial_parameters, initial_parameters - np.eye(len(initial_parameters))])
    options = {
        "initial_simplex": simplex,
        "maxfev": _MAX_EVALUATIONS_PER_KERNEL * len(kernels),
        "xatol": 0.3,
        "fatol": np.inf,
    }
    bounds = [np.log([_MIN_NOISE_VARIANCE, _MAX_NOISE_VARIANCE]), *[(-4, 4)] * (len(kernels) - 1)]
    solution = scipy.optimize.minimize(
        compute_leave_one_out_error, initial_parameters, method="Nelder-Mead", bounds=bounds, options=options
    )
    return decode_parameters(solution.x)
