"""Detection of total rows by arithmetic, whatever their language and position.

The largest rows of a table with totals are totals, so their cells suggest a marker: a blank, a whole label, or a
label's first or last word. A marker holds if the rows that have it equal the sums of the unmarked rows that they
cover, to more digits than chance explains.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from adwhy.stats.arrays import Floats

_SEED_ROW_COUNT = 3
_MAX_NESTING_DEPTH = 8
_MAX_KEY_PATTERN_COUNT = 32
_MAX_EMBEDDED_LABEL_COUNT = 2000
_MIN_MARKED_SHARE = 0.2
_MAX_OUTLINE_DEPTH = 4
_MIN_MATCHING_DIGITS = 6.0
"""The significant digits that must match where nothing but arithmetic sets a row apart from an ad."""
_MIN_MATCHING_DIGITS_WITH_MISSING_LABEL = 2.8
"""The digits that must match where the rows also lack what every ad has."""
_MIN_MATCHING_DIGITS_WITH_SCOPED_LABEL = 1.0
"""The same, where they also have labels with one prefix and several scopes."""
_MIN_MATCHING_DIGITS_AT_BOUNDARY = 2.0
"""The significant digits that must match in a first or last row that sums three rows or more."""
_IDENTIFIER_PATTERN = r"^\S*\d\S*$|\d{4}"
_WORD_BOUNDARY_PATTERN = r"[\s:：]"


@dataclass(frozen=True)
class SubtotalCandidates:
    """The rows among which totals are sought."""

    labels: pl.DataFrame
    """Text columns that identify each row; null where blank."""
    metrics: pl.DataFrame
    """Additive float columns without nulls, counts first. Money is named `spend`. No name is one of `labels`."""
    identifier_headers: Sequence[str] = ()
    """The labels that hold IDs or days."""
    name_headers: Sequence[str] = ()
    """The labels that hold names, IDs or days."""

    def filter_rows(self, is_kept: pl.Series) -> "SubtotalCandidates":
        labels, metrics = self.labels.filter(is_kept), self.metrics.filter(is_kept)
        return SubtotalCandidates(labels, metrics, self.identifier_headers, self.name_headers)


@dataclass(frozen=True)
class _SubtotalMarker:
    header: str
    word: str | None = None
    """None for a blank cell."""
    pattern: str = ""

    def match_rows(self, labels: pl.DataFrame) -> pl.Series:
        if self.word is None:
            return labels[self.header].is_null()
        return labels.select(pl.any_horizontal(pl.all().str.contains(self.pattern).fill_null(False))).to_series()


def find_subtotals(candidates: SubtotalCandidates) -> pl.Series:
    """Return whether each row is a total of other rows."""
    is_total = pl.repeat(False, len(candidates.metrics), eager=True)
    for _ in range(_MAX_NESTING_DEPTH):
        remaining = candidates.filter_rows(~is_total) if is_total.any() else candidates
        matches = (_verify_marker(remaining, marker) for marker in _propose_markers(remaining))
        if (is_match := next((match for match in matches if match is not None), None)) is None:
            break
        is_total.scatter((~is_total).arg_true().filter(is_match), True)
    return is_total


def _propose_markers(candidates: SubtotalCandidates) -> Iterator[_SubtotalMarker]:
    labels, sizes = candidates.labels, candidates.metrics.to_series()
    if len(labels) <= 2 or sizes.sum() <= 0:
        return
    seed_indices = sizes.to_frame("size").with_row_index().top_k(_SEED_ROW_COUNT, by=["size", "index"])["index"]
    if not any(_is_possible_total(candidates, seed_index) for seed_index in seed_indices):
        return
    cells = [cell for seed_index in seed_indices for cell in labels.row(seed_index, named=True).items()]
    for marker in dict.fromkeys(marker for header, label in cells for marker in _list_markers(header, label)):
        is_marked = marker.match_rows(labels.select(marker.header))
        if not is_marked.all() and sizes.filter(is_marked).sum() >= _MIN_MARKED_SHARE * float(sizes.sum()):
            yield marker


def _list_markers(header: str, label: str | None) -> list[_SubtotalMarker]:
    if label is None:
        return [_SubtotalMarker(header)]
    words = re.split(_WORD_BOUNDARY_PATTERN + "+", label[:200])
    patterns = [
        (label, "^{}$"),
        (words[0], f"(?i)^{{}}(?:{_WORD_BOUNDARY_PATTERN}|$)"),
        (words[-1], r"(?i)(?:^|\s){}$"),
    ]
    return [
        _SubtotalMarker(header, word, pattern.format(pl.escape_regex(word)))
        for word, pattern in patterns
        if len(word) < 100 and any(map(str.isalpha, word))
    ]


def _is_possible_total(candidates: SubtotalCandidates, seed_index: int) -> bool:
    """Test a cheap necessary condition, which spares ordinary tables the search.

    Either the rows that agree with the seed row in some columns add up to a multiple of it, or it has a blank that
    marks larger rows.
    """
    labels, sizes = candidates.labels, candidates.metrics.to_series().to_numpy()
    agreement_bits = np.zeros(len(sizes), dtype=np.int64)
    for bit, column in enumerate(labels):
        is_equal_to_seed = column.eq_missing(column[seed_index]).to_numpy()
        if (
            column[seed_index] is None
            and sizes[is_equal_to_seed].sum() > max(is_equal_to_seed.mean(), 2 * _MIN_MARKED_SHARE) * sizes.sum()
        ):
            return True
        agreement_bits |= is_equal_to_seed.astype(np.int64) << bit
    sums = np.bincount(agreement_bits, sizes, 2**labels.width).reshape((2,) * labels.width)
    for axis in range(labels.width):  # Each entry becomes the sum over the rows that agree in at least its columns.
        sums = np.flip(np.flip(sums, axis).cumsum(axis), axis)
    multiples = np.round(sums / max(sizes[seed_index], 1e-9))
    tolerance = _compute_max_rounding_error(candidates.metrics.to_series()) * len(sizes)
    is_multiple = np.abs(sums - multiples * sizes[seed_index]) <= tolerance + 1e-6
    return bool((is_multiple & (multiples > 1) & (multiples <= _MAX_NESTING_DEPTH)).any())


def _compute_max_rounding_error(metric: pl.Series) -> float:
    """Return the largest rounding error of one cell."""
    if metric.name != "spend":
        return 0.0
    return 0.5 if (metric % 1 == 0).all() else 0.0051


def _verify_marker(candidates: SubtotalCandidates, marker: _SubtotalMarker) -> pl.Series | None:
    """Return whether each row is a total with this marker, or None if the arithmetic does not support it."""
    labels = candidates.labels
    is_marked = marker.match_rows(labels)
    is_leaf = ~is_marked & labels.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not is_leaf.any():
        return None
    marked_rows, leaves = candidates.filter_rows(is_marked), candidates.filter_rows(is_leaf)
    keys, resembles_ad, lacks_label = _compute_keys(marked_rows, leaves.labels)
    matches = _match_sums(keys, marked_rows.metrics, leaves).filter(pl.col("is_equal") & ~resembles_ad)
    # Several labels such as "Word: scope" on rows that lack names are evidence in themselves, even over one ad.
    scoped_labels = marked_rows.labels[marker.header].str.extract(r"^([^:：]+[:：].+)$").drop_nulls()
    has_scopes = marker.word is not None and lacks_label.all() and scoped_labels.n_unique() > 1
    sums = matches.filter(pl.col("addend_count") > (0 if has_scopes else 1))
    if sums.is_empty():
        return None
    is_total = pl.repeat(False, len(keys), eager=True).scatter(matches["index"], True)
    # Beside the total of the rows shown, Google lists totals of rows that are not shown.
    is_labeled_block = marker.word is not None and lacks_label.all()
    if not is_labeled_block and is_total.sum() * 2 <= len(keys):
        return None
    sum_metrics = marked_rows.metrics[sums["index"]].unique()
    if has_scopes:
        is_supported = (
            _count_matching_digits(sum_metrics, leaves.metrics, significant_only=False)
            >= _MIN_MATCHING_DIGITS_WITH_SCOPED_LABEL
        )
    elif lacks_label[sums["index"]].all():
        # One ad without a name can equal the few ads beside it, whereas subtotals cover the whole table.
        is_partial = marked_rows.metrics.to_series().filter(is_total).sum() * 2 < leaves.metrics.to_series().sum()
        min_digits = _MIN_MATCHING_DIGITS if is_partial else _MIN_MATCHING_DIGITS_WITH_MISSING_LABEL
        is_supported = _count_matching_digits(sum_metrics, leaves.metrics, significant_only=is_partial) >= min_digits
    elif len(keys) == 1:
        is_boundary_row = bool(is_marked[0] or is_marked[-1]) and sums["addend_count"][0] > 2
        is_supported = _is_single_total_row(marked_rows, keys, leaves, is_first_or_last=is_boundary_row)
    else:
        is_repeated = (marked_rows.labels.select(pl.sum_horizontal(pl.all() == marker.word)).to_series() > 1).any()
        min_digits = _MIN_MATCHING_DIGITS_AT_BOUNDARY if is_repeated else _MIN_MATCHING_DIGITS
        is_supported = (
            _count_matching_digits(sum_metrics, leaves.metrics, significant_only=not is_repeated) >= min_digits
        )
    if not is_supported:
        return None
    if marker.word is not None:  # A total that counts deleted ads exceeds its rows.
        is_total |= (lacks_label | (marked_rows.labels[marker.header] == marker.word).fill_null(False)) & ~resembles_ad
    return pl.repeat(False, len(labels), eager=True).scatter(is_marked.arg_true().filter(is_total), True)


def _compute_keys(
    marked_rows: SubtotalCandidates, leaf_labels: pl.DataFrame
) -> tuple[pl.DataFrame, pl.Series, pl.Series]:
    """Return, for the marked rows, their keys, whether each resembles an ad, and whether it lacks what all ads have.

    A key is the leaf label that a cell is, or holds as in "Spring total". It is null where the cell covers any label.
    """
    keys = []
    resembles_ad = lacks_label = pl.repeat(False, len(marked_rows.labels), eager=True)
    for column in marked_rows.labels:
        known_labels = leaf_labels[column.name].drop_nulls().unique()
        unknown_labels = (
            column.filter(~column.is_in(known_labels.implode())).drop_nulls().unique().head(_MAX_EMBEDDED_LABEL_COUNT)
        )
        known_label_set = set(known_labels) if len(unknown_labels) else set()
        key = column.replace(
            {label: _find_embedded_label(label, known_label_set) for label in unknown_labels} or {"": None}
        )
        keys.append(key)
        is_new = key.is_null() & column.is_not_null()
        is_identifier = column.name in marked_rows.identifier_headers
        if is_identifier:
            resembles_ad |= is_new & column.str.contains(_IDENTIFIER_PATTERN)
        if is_new.any():
            templates = known_labels.str.replace_all(r"\d+", "0").implode()
            resembles_ad |= is_new & column.str.replace_all(r"\d+", "0").is_in(templates)
        if not leaf_labels[column.name].has_nulls():
            lacks_label |= column.is_null() | (is_new & is_identifier)
    return pl.DataFrame(keys), resembles_ad.fill_null(False), lacks_label


def _find_embedded_label(label: str, known_labels: set[str]) -> str | None:
    """Return the longest known label that `label` holds before or after its other words."""
    boundaries = list(re.finditer(_WORD_BOUNDARY_PATTERN + "+", label[:200]))
    substrings = [substring for match in boundaries for substring in (label[: match.start()], label[match.end() :])]
    return max((substring for substring in substrings if substring in known_labels), key=len, default=None)


def _match_sums(keys: pl.DataFrame, metrics: pl.DataFrame, leaves: SubtotalCandidates) -> pl.DataFrame:
    """Return for each row of `keys`: `index`, `addend_count` (its nonzero leaves) and `is_equal` (to their sum)."""
    leaf_rows = leaves.labels.hstack(leaves.metrics).with_columns(constant=pl.lit(0))
    rows = keys.hstack(metrics).with_columns(constant=pl.lit(0)).with_row_index()
    key_masks = keys.select(pl.all().is_not_null())
    is_equal = pl.all_horizontal(
        (pl.col(metric.name) - pl.col(f"{metric.name} sum")).abs()
        <= _compute_max_rounding_error(metric) * (pl.col("addend_count") + 1) + 1e-6
        for metric in leaves.metrics
    )
    matches = rows.select("index", addend_count=pl.lit(0, pl.UInt32), is_equal=pl.lit(False))
    for pattern in key_masks.unique(maintain_order=True).head(_MAX_KEY_PATTERN_COUNT).iter_rows(named=True):
        group_keys = ["constant", *(header for header, is_key in pattern.items() if is_key)]
        sums = leaf_rows.group_by(group_keys).agg(
            pl.col(metrics.columns).sum().name.suffix(" sum"), addend_count=(pl.col(metrics.columns[0]) > 0).sum()
        )
        has_pattern = pl.all_horizontal(pl.col(header).is_not_null() == is_key for header, is_key in pattern.items())
        compared_rows = (
            rows.filter(has_pattern).join(sums, on=group_keys).select("index", "addend_count", is_equal=is_equal)
        )
        matches = matches.update(compared_rows, on="index")
    return matches.sort("index")


def _is_single_total_row(
    marked_rows: SubtotalCandidates, keys: pl.DataFrame, leaves: SubtotalCandidates, *, is_first_or_last: bool
) -> bool:
    """Return whether one row that equals a sum, and lacks nothing, is a total and not an ad."""
    if any(keys[header][0] is not None for header in marked_rows.name_headers if header in keys):
        return False  # It has a day or a campaign, as an ad has.
    for column in marked_rows.labels:
        first_word = re.split(r"[\s_|-]", column[0] or "")[0]
        if keys[column.name][0] is None and first_word and leaves.labels[column.name].str.starts_with(first_word).any():
            return False
    digits = _count_matching_digits(marked_rows.metrics, leaves.metrics, significant_only=True)
    all_digits = _count_matching_digits(marked_rows.metrics, leaves.metrics, significant_only=False)
    return digits >= _MIN_MATCHING_DIGITS or (
        is_first_or_last and digits >= _MIN_MATCHING_DIGITS_AT_BOUNDARY and all_digits >= _MIN_MATCHING_DIGITS
    )


def _count_matching_digits(sums: pl.DataFrame, addends: pl.DataFrame, *, significant_only: bool) -> float:
    """Return about -log10 of the probability that the rows of `sums` equal sums of `addends` by chance.

    With `significant_only`, a metric counts in units of its addends' greatest common divisor, and not at all if it is
    proportional to the first.
    """
    digits = 0.0
    first_values = addends.to_series().to_numpy()
    for index, metric in enumerate(addends):
        values = metric.to_numpy()
        unit = 8 * _compute_max_rounding_error(metric) or 1.0  # The width of the tolerance for a sum of three cells.
        if significant_only:
            if index and np.allclose(values * first_values.sum(), first_values * values.sum()):
                continue
            unit = max(unit, np.gcd.reduce(np.round(values * 100).astype(np.int64)) / 100)
        # Metrics are correlated, so each further one is weaker evidence.
        digits += np.log10(np.maximum(sums[metric.name].to_numpy() / unit, 1)).sum() * (0.75 if index else 1)
    return digits


def find_outline_totals(metrics: pl.DataFrame) -> pl.Series:
    """Return whether each row is a total in a compact pivot table, whose levels all share one column.

    There every row but a leaf is followed by the rows that it sums, and a grand total may stand last.
    """
    values = metrics.to_numpy()
    rounding_errors = np.array([_compute_max_rounding_error(metric) for metric in metrics])
    cumulative_sums = np.vstack([np.zeros(metrics.width), values.cumsum(axis=0)])
    is_total = pl.repeat(False, len(values), eager=True)
    for depth in range(_MAX_OUTLINE_DEPTH, 0, -1):
        has_grand_total = len(values) > 1 and np.allclose(cumulative_sums[-2], (depth + 1) * values[-1], rtol=1e-3)
        end_index = len(values) - has_grand_total
        if parent_indices := _parse_outline(cumulative_sums, rounding_errors, 0, end_index, depth):
            is_total.scatter([*parent_indices, *range(end_index, len(values))], True)
            sum_indices = [
                index for index in parent_indices if index + 1 < end_index and values[index, 0] != values[index + 1, 0]
            ]
            sums, leaves = metrics[sum_indices].unique(), metrics.filter(~is_total)
            min_digits = _MIN_MATCHING_DIGITS_AT_BOUNDARY if has_grand_total else _MIN_MATCHING_DIGITS
            if (
                len(sums) + has_grand_total > 1
                and _count_matching_digits(sums, leaves, significant_only=True) >= min_digits
            ):
                return is_total
            is_total = pl.repeat(False, len(values), eager=True)
    return is_total


def _parse_outline(
    cumulative_sums: Floats, rounding_errors: Floats, start_index: int, end_index: int, depth: int
) -> list[int] | None:
    """Return the parents' indices if the range of rows consists of trees with `depth` levels above their leaves."""
    parent_indices: list[int] = []
    while depth and start_index < end_index:
        parent_metrics = cumulative_sums[start_index + 1] - cumulative_sums[start_index]
        expected_sums = cumulative_sums[start_index + 1] + depth * parent_metrics
        max_sum = expected_sums[0] + 1e-6 + rounding_errors[0]
        tree_end_index = min(end_index, int(np.searchsorted(cumulative_sums[:, 0], max_sum, side="right")) - 1)
        tolerances = rounding_errors * depth * (tree_end_index - start_index) + 1e-6
        if (
            tree_end_index <= start_index + 1
            or (np.abs(cumulative_sums[tree_end_index] - expected_sums) > tolerances).any()
        ):
            return None
        if (
            child_indices := _parse_outline(
                cumulative_sums, rounding_errors, start_index + 1, tree_end_index, depth - 1
            )
        ) is None:
            return None
        parent_indices += [start_index, *child_indices]
        start_index = tree_end_index
    return parent_indices
