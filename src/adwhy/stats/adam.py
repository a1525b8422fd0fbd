"""Adam on NumPy arrays, for models that are too small to repay importing torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FIRST_DECAY, SECOND_DECAY, EPSILON = 0.9, 0.99, 1e-6


class Adam:
    """Updates `parameters` in place. The learning rate falls linearly to zero over `step_count` steps."""

    def __init__(self, parameters: Sequence[NDArray[np.float32]], learning_rate: float, step_count: int) -> None:
        self._states = [(item, np.zeros_like(item), np.zeros_like(item)) for item in parameters]
        self._learning_rate, self._step_count, self._step_index = learning_rate, step_count, 0

    def apply_gradients(self, gradients: Sequence[NDArray[np.floating]]) -> None:
        rate = self._learning_rate * (1 - self._step_index / self._step_count)
        self._step_index += 1
        rate *= (1 - SECOND_DECAY**self._step_index) ** 0.5 / (1 - FIRST_DECAY**self._step_index)
        for (parameter, first_moment, second_moment), gradient in zip(self._states, gradients, strict=True):
            first_moment += (1 - FIRST_DECAY) * (gradient - first_moment)
            second_moment += (1 - SECOND_DECAY) * (gradient * gradient - second_moment)
            parameter -= rate * first_moment / (np.sqrt(second_moment) + EPSILON)
