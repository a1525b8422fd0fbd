"""The ten test functions of Tsang, Cheng and Liu (2018), with their true interactions. x[1] is the first input."""

from itertools import combinations

import numpy as np
from numpy import abs, arccos, arcsin, arctan, cos, exp, log, pi, sin, sinh, sqrt, tanh


def _evaluate_f3(x):
    pairs = exp(abs(x[1] - x[2])) + abs(x[2] * x[3]) - (x[3] ** 2) ** abs(x[4])
    return pairs + log(x[4] ** 2 + x[5] ** 2 + x[7] ** 2 + x[8] ** 2) + x[9] + 1 / (1 + x[10] ** 2)


FUNCTIONS = {
    "F1": (
        lambda x: (
            pi ** (x[1] * x[2]) * sqrt(2 * x[3])
            - arcsin(x[4])
            + log(x[3] + x[5])
            - x[9] / x[10] * sqrt(x[7] / x[8])
            - x[2] * x[7]
        ),
        "1-2-3 2-7 3-5 7-8-9-10",
    ),
    "F2": (
        lambda x: (
            pi ** (x[1] * x[2]) * sqrt(2 * abs(x[3]))
            - arcsin(x[4] / 2)
            + log(abs(x[3] + x[5]) + 1)
            + x[9] / (1 + abs(x[10])) * sqrt(abs(x[7]) / (1 + abs(x[8])))
            - x[2] * x[7]
        ),
        "1-2-3 2-7 3-5 7-8-9-10",
    ),
    "F3": (_evaluate_f3, "1-2 2-3 3-4 4-5-7-8"),
    "F4": (lambda x: _evaluate_f3(x) + (x[1] * x[4]) ** 2, "1-2 2-3 3-4 4-5-7-8 1-4"),
    "F5": (
        lambda x: (
            1 / (1 + x[1] ** 2 + x[2] ** 2 + x[3] ** 2)
            + sqrt(exp(x[4] + x[5]))
            + abs(x[6] + x[7])
            + x[8] * x[9] * x[10]
        ),
        "1-2-3 4-5 6-7 8-9-10",
    ),
    "F6": (
        lambda x: (
            exp(abs(x[1] * x[2]) + 1)
            - exp(abs(x[3] + x[4]) + 1)
            + cos(x[5] + x[6] - x[8])
            + sqrt(x[8] ** 2 + x[9] ** 2 + x[10] ** 2)
        ),
        "1-2 3-4 5-6-8 8-9-10",
    ),
    "F7": (
        lambda x: (
            (arctan(x[1]) + arctan(x[2])) ** 2
            + np.maximum(x[3] * x[4] + x[6], 0)
            - 1 / (1 + (x[4] * x[5] * x[6] * x[7] * x[8]) ** 2)
            + (abs(x[7]) / (1 + abs(x[9]))) ** 5
            + sum(x.values())
        ),
        "1-2 3-4-6 4-5-6-7-8 7-9",
    ),
    "F8": (
        lambda x: (
            x[1] * x[2]
            + 2 ** (x[3] + x[5] + x[6])
            + 2 ** (x[3] + x[4] + x[5] + x[7])
            + sin(x[7] * sin(x[8] + x[9]))
            + arccos(0.9 * x[10])
        ),
        "1-2 3-5-6 3-4-5-7 7-8-9",
    ),
    "F9": (
        lambda x: (
            tanh(x[1] * x[2] + x[3] * x[4]) * sqrt(abs(x[5]))
            + exp(x[5] + x[6])
            + log((x[6] * x[7] * x[8]) ** 2 + 1)
            + x[9] * x[10]
            + 1 / (1 + abs(x[10]))
        ),
        "1-2-3-4-5 5-6 6-7-8 9-10",
    ),
    "F10": (
        lambda x: sinh(x[1] + x[2]) + arccos(tanh(x[3] + x[5] + x[7])) + cos(x[4] + x[5]) + 1 / cos(x[7] * x[9]),
        "1-2 3-5-7 4-5 7-9",
    ),
}


def sample_function(name, row_count, rng):
    """Return random inputs, shape (row_count, 10), and the function's values."""
    lower_bounds = np.array([0, 0, 0, 0.6, 0.6, 0, 0, 0.6, 0, 0.6]) if name == "F1" else -1
    inputs = rng.uniform(lower_bounds, 1, (row_count, 10))
    return inputs, FUNCTIONS[name][0](dict(enumerate(inputs.T, 1)))


def parse_sets(text):
    """Parse interactions such as "1-2 3-4-5" as tuples of zero-based input indices."""
    return {tuple(int(number) - 1 for number in interaction.split("-")) for interaction in text.split()}


def get_true_sets(name):
    return parse_sets(FUNCTIONS[name][1])


def get_true_pairs(name):
    return {pair for members in get_true_sets(name) for pair in combinations(members, 2)}


UNSEEN_FUNCTIONS = {
    "Friedman": (lambda x: 10 * sin(pi * x[1] * x[2] / 4) + 5 * (x[3] - 0.5) ** 2 + 4 * x[4] + 2 * x[5], "1-2"),
    "Ishigami": (lambda x: sin(x[1]) + 7 * sin(x[2]) ** 2 + 0.1 * (2 * x[3]).clip(-pi, pi) ** 4 * sin(x[1]), "1-3"),
    "Steps": (
        lambda x: 1.0 * (x[1] > 0.3) * (x[2] < -0.5) + 1.0 * (x[3] > 1) * (x[4] > 0) * (x[5] < 0.5) + (x[6] > 0),
        "1-2 3-4-5",
    ),
    "Extremes": (lambda x: np.maximum(x[1], x[4]) - np.minimum(np.minimum(x[2], x[6]), x[9]) + x[7], "1-4 2-6-9"),
    "Ratios": (lambda x: exp(x[1] / 2) / (0.5 + exp(x[5])) + x[2] / (1 + x[8] ** 2) + abs(x[3]), "1-5 2-8"),
    "Waves": (lambda x: sin(3 * x[1] + 2 * x[7]) + cos(2 * x[2] * x[3]) + sin(4 * x[4]), "1-7 2-3"),
}
"""Functions of normal inputs that no method was developed on."""
