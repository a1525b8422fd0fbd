"""The features of an interaction search: a number, a categorical field, or the presence of a word."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr

from adwhy.explain.interactions.results import FeatureKind
from adwhy.preprocessing.fields import normalize_categories
from adwhy.preprocessing.tokenization import is_stop_word, normalize_word, split_words
from adwhy.stats.arrays import Bools, Floats, Ints, compute_ranks
from adwhy.stats.splines import build_spline_basis

_MAX_LEVEL_COUNT, _MAX_CROSSED_LEVEL_COUNT = 60, 12
_MIN_ROW_COUNT_PER_LEVEL, _MIN_DOCUMENT_FREQUENCY = 3, 6
_MAX_DISCRETE_VALUE_COUNT = 32
"""A number with at most this many distinct values, such as the hour, gets a free effect for each value."""
_MAX_DEGREE, _MAX_POLYNOMIAL_Z_SCORE, _MAX_UNTRANSFORMED_Z_SCORE = 10, 2.5, 5


@dataclass(frozen=True)
class InteractionFeature:
    """Every array has one row per table row. `is_known` is false for a missing or rare value."""

    name: str
    kind: FeatureKind
    values: Floats
    """The number, or the value's index in `levels`."""
    is_known: Bools
    network_inputs: Floats
    main_effect_basis: Floats
    """A basis that spans any main effect of the feature."""
    interaction_basis: Floats
    """A few orthonormal columns, zero where unknown. Products of two such bases span the simple interactions."""
    factor_basis: Floats
    """More columns of mean zero and unit variance, zero where unknown: polynomials by degree, or categories."""
    levels: tuple[str, ...] = ()

    @property
    def linear_basis(self) -> Floats:
        return self.interaction_basis[:, :1] if self.kind == "number" else self.interaction_basis

    def assign_bins(self, max_bin_count: int) -> tuple[Ints, Sequence[str]]:
        """Return each row's bin index, -1 for none, and the bin names. `max_bin_count` applies only to numbers."""
        if self.kind != "number":
            is_binned = self.is_known & (self.values < _MAX_CROSSED_LEVEL_COUNT)
            return np.where(is_binned, self.values, -1).astype(int), self.levels
        values = np.sort(self.values[self.is_known])
        starts = np.unique(values)
        if len(starts) > 3 * max_bin_count - 4:
            starts = np.unique(values[np.arange(max_bin_count) * len(values) // max_bin_count])
        ends = np.append(values[np.searchsorted(values, starts[1:]) - 1], values[-1])
        bin_indices = np.where(self.is_known, np.searchsorted(starts, self.values, side="right") - 1, -1)
        return bin_indices, _format_bin_names(starts, ends)


def _format_bin_names(starts: Floats, ends: Floats) -> list[str]:
    """Name each bin by its range, with the fewest significant digits that distinguish the bins."""
    digit_count = next(
        count for count in range(2, 18) if len({f"{start:.{count}g}" for start in starts}) == len(starts)
    )
    return [
        " to ".join(dict.fromkeys(f"{float(f'{bound:.{digit_count}g}'):,.12g}" for bound in bounds))
        for bounds in zip(starts, ends, strict=True)
    ]


def build_field_feature(cells: pl.Series, knot_count: int) -> InteractionFeature | None:
    """Return None for a field without two recurring categories or two distinct numbers."""
    if cells.dtype != pl.String:
        return _build_numeric_feature(cells, knot_count) if cells.drop_nulls().n_unique() > 1 else None
    levels = (
        pl.DataFrame({"key": (keys := normalize_categories(cells)), "spelling": cells})
        .drop_nulls()
        .group_by("key")
        .agg(pl.len(), pl.first("spelling"))
        .filter(pl.col("len") >= _MIN_ROW_COUNT_PER_LEVEL)
        .sort("len", "key", descending=[True, False])
        .head(min(_MAX_LEVEL_COUNT, 4 * knot_count))
    )
    if len(levels) < 2:
        return None
    level_indices = keys.replace_strict(levels["key"], range(len(levels)), default=-1).fill_null(-1).to_numpy()
    return _build_categorical_feature(cells.name, "category", level_indices, tuple(levels["spelling"]))


def build_word_features(
    texts: pl.Series, reserved_names: Sequence[str], max_feature_count: int
) -> Iterator[InteractionFeature]:
    """Yield the words with the highest document frequency. Words that always co-occur form one feature."""
    words_by_text = {
        text: dict.fromkeys(normalize_word(word.text) for word in split_words(text))
        for text in texts.unique(maintain_order=True)
    }
    text_indices_by_word = defaultdict(list)
    for text_index, words in enumerate(words_by_text.values()):
        for word in words:
            if any(map(str.isalnum, word)) and not is_stop_word(word):
                text_indices_by_word[word].append(text_index)
    words_by_text_indices = defaultdict(list)
    for word, text_indices in text_indices_by_word.items():
        if _MIN_DOCUMENT_FREQUENCY <= len(text_indices) <= len(words_by_text) - _MIN_DOCUMENT_FREQUENCY:
            words_by_text_indices[tuple(text_indices)].append(word)
    row_text_indices = texts.replace_strict(list(words_by_text), range(len(words_by_text))).to_numpy()
    counts = Counter({occurrences: len(occurrences) for occurrences in words_by_text_indices})
    for occurrences, _ in counts.most_common(max_feature_count):
        name = " ".join(words_by_text_indices[occurrences])
        presence = np.isin(row_text_indices, occurrences).astype(int)
        yield _build_categorical_feature(
            f"“{name}”" if name in reserved_names else name, "word", presence, ("without", "with")
        )


def _build_categorical_feature(
    name: str, kind: FeatureKind, level_indices: Ints, levels: tuple[str, ...]
) -> InteractionFeature:
    one_hot = (level_indices[:, None] == np.arange(len(levels))).astype(np.float32)
    is_known = level_indices >= 0
    main_effect_basis = one_hot[:, 1:] if is_known.all() else one_hot
    interaction_basis = _orthonormalize_columns(one_hot[:, : min(len(levels) - 1, _MAX_CROSSED_LEVEL_COUNT)], is_known)
    indicators = _center_columns(one_hot[:, : 1 if len(levels) == 2 else _MAX_CROSSED_LEVEL_COUNT], is_known)
    inputs = main_effect_basis if main_effect_basis.shape[1] == 1 else one_hot
    return InteractionFeature(
        name,
        kind,
        level_indices.astype(float),
        is_known,
        2 * (inputs - inputs.mean(axis=0)),
        main_effect_basis,
        interaction_basis,
        (indicators / indicators.std(axis=0)).astype(np.float32),
        levels,
    )


def _build_numeric_feature(cells: pl.Series, knot_count: int) -> InteractionFeature:
    is_known = cells.is_not_null().to_numpy()
    values = cells.fill_null(cells.median()).to_numpy()
    low, median, high = np.quantile(values[is_known], [0.1, 0.5, 0.9])
    scale = high - low or np.ptp(values)
    transformed = np.arcsinh((values - median) / scale)  # Linear in the bulk, logarithmic in a long tail.
    transformed = (transformed - transformed.mean()) / transformed.std()
    distinct_values, value_indices = np.unique(transformed, return_inverse=True)
    if len(distinct_values) <= min(_MAX_DISCRETE_VALUE_COUNT, 2 * knot_count):
        main_effect_basis: Floats = np.eye(len(distinct_values))[value_indices, 1:]
    else:
        grid = np.linspace(-1, 1, knot_count + 2)[1:-1]
        inner_knots = np.quantile(transformed[is_known], ((grid + 1) / 2 + ndtr(3 * grid)) / 2)  # Denser in the tails.
        knots = np.unique([distinct_values[0], *inner_knots, distinct_values[-1]])
        main_effect_basis = build_spline_basis(transformed, knots)
    missing_indicators = [] if is_known.all() else [~is_known]
    rank = 2 * compute_ranks(values) / len(values) - 1
    interaction_basis = _orthonormalize_columns(
        np.column_stack([transformed, rank**2, rank**3][: len(distinct_values) - 1]), is_known
    )
    network_inputs, basis = (
        np.column_stack([columns, *missing_indicators]).astype(np.float32)
        for columns in (transformed, main_effect_basis)
    )
    z_scores = (values - values.mean()) / values.std()
    factor_basis = _build_polynomials(
        z_scores if np.abs(z_scores).max() < _MAX_UNTRANSFORMED_Z_SCORE else transformed,
        is_known,
        min(_MAX_DEGREE, knot_count, len(distinct_values) - 1),
    )
    return InteractionFeature(
        cells.name, "number", values, is_known, network_inputs, basis, interaction_basis, factor_basis
    )


def _build_polynomials(z_scores: Floats, is_known: Bools, max_degree: int) -> Floats:
    """Return orthonormal polynomials, clipped so that rare values have a bounded leverage."""
    clipped = z_scores.clip(-_MAX_POLYNOMIAL_Z_SCORE, _MAX_POLYNOMIAL_Z_SCORE)
    columns = np.polynomial.legendre.legvander(2 * (clipped - clipped.min()) / np.ptp(clipped) - 1, max_degree)[:, 1:]
    columns[:, 0] = z_scores
    columns = _orthonormalize_columns(columns[:, : len(np.unique(clipped[is_known])) - 1 or 1], is_known)
    return _center_columns(columns.clip(-_MAX_UNTRANSFORMED_Z_SCORE, _MAX_UNTRANSFORMED_Z_SCORE), is_known).astype(
        np.float32
    )


def _center_columns(columns: Floats, is_known: Bools) -> Floats:
    return np.asarray((columns - is_known @ columns / is_known.sum()) * is_known[:, None])


def _orthonormalize_columns(columns: Floats, is_known: Bools) -> Floats:
    """Gram-Schmidt by a Cholesky factor, which is several times as fast as QR for few columns."""
    centered = _center_columns(columns, is_known).T.astype(float, copy=False)
    covariance = centered @ centered.T / len(columns)
    factor = np.linalg.cholesky(covariance + 1e-10 * (1 + np.trace(covariance)) * np.eye(len(covariance)))
    return np.asarray((np.linalg.inv(factor) @ centered).T, dtype=np.float32)
