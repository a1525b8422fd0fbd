"""Find the interactions in a table, for a value, a label or an export's rates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import MIN_CREATIVE_COUNT, Creatives, aggregate_creatives
from adwhy.data.input_rows import find_numeric_fields
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName, Table
from adwhy.explain.interactions.results import Interaction, Interactions
from adwhy.explain.interactions.sets import IndexSet
from adwhy.models.outcomes import resolve_outcomes
from adwhy.models.outcomes.within_group import ValueOutcome, WithinGroupOutcome
from adwhy.stats.arrays import Ints, factorize_values
from adwhy.stats.families import FAMILIES, Observations
from adwhy.stats.group_intercepts import compute_comparable_mask
from adwhy.tasks.interactions.config import InteractionsConfig
from adwhy.tasks.interactions.features import InteractionFeature, build_field_feature, build_word_features
from adwhy.tasks.interactions.products import ProductEffects
from adwhy.tasks.interactions.search import search_interactions
from adwhy.tasks.interactions.significance import InteractionTester, InteractionTestResult, OutcomeContrast

MAX_SEARCH_FIELD_COUNT, MAX_WORD_FEATURE_COUNT, MAX_LABEL_COUNT = 200, 200, 30
_MAX_ROW_COUNT, _MAX_CELL_COUNT = 100_000, 2_000_000
_MIN_ROW_COUNT_PER_LABEL = 5
_MAX_PLOTTED_COUNT = 12


@dataclass(frozen=True)
class _SearchTarget:
    """An outcome, and the creatives that are informative about it."""

    name: str
    column: str
    creatives: Creatives
    contrasts: Sequence[OutcomeContrast]
    effect_scale: float = 1.0
    """Converts an effect from the link scale to the outcome's units."""
    labels: tuple[str, ...] = ()
    label_indices: Ints | None = None

    @property
    def effective_row_count(self) -> int:
        """For a label, the rows outside the majority class, which are what limits the statistical power."""
        if self.label_indices is None:
            return len(self.creatives)
        return int(np.count_nonzero(self.label_indices))


def find_interactions(table: Table, explicit_roles: ColumnRoles, config: InteractionsConfig) -> Interactions:
    roles = _resolve_search_roles(table, explicit_roles, config)
    creatives = aggregate_creatives(table, roles, find_numeric_fields(table, roles))
    max_row_count = min(
        _MAX_ROW_COUNT, _MAX_CELL_COUNT // (len(roles.field) + MAX_WORD_FEATURE_COUNT * bool(roles.text))
    )
    if len(creatives) > max_row_count:
        creatives = creatives.take(
            np.sort(np.random.default_rng(config.seed).permutation(len(creatives))[:max_row_count])
        )
    target = (_build_label_target if roles.label else _build_within_group_target)(creatives, roles, config, table.name)
    features, left_out = _build_features(target, roles, table.name)
    test_results, cutoff_sets = _detect_interactions(features, target, config)
    scale = 1.0 if config.method.startswith("nid") else target.effect_scale
    test_results = {
        members: replace(test_result, strength=scale * test_result.strength)
        for members, test_result in test_results.items()
    }
    names = tuple(feature.name for feature in features)
    pair_results: dict[IndexSet, InteractionTestResult] = {
        members: result for members, result in test_results.items() if len(members) == 2
    }
    set_results = {members: result for members, result in test_results.items() if len(members) > 2}
    cutoff = None
    if cutoff_sets is not None:
        cutoff = tuple(tuple(names[index] for index in members) for members in cutoff_sets)
    return Interactions(
        outcome=target.name,
        column=target.column,
        method=config.method,
        rows=len(target.creatives),
        features=names,
        pairs=_rank_interactions(pair_results, features, target.effect_scale),
        sets=_rank_interactions(set_results, features, target.effect_scale),
        left_out=left_out,
        labels=target.labels,
        cutoff=cutoff,
    )


def _detect_interactions(
    features: Sequence[InteractionFeature], target: _SearchTarget, config: InteractionsConfig
) -> tuple[dict[IndexSet, InteractionTestResult], Sequence[IndexSet] | None]:
    """Return the test results, and the sets that MLP-cutoff keeps if it was requested."""
    contrasts, duplicate_group_ids = target.contrasts, target.creatives.duplicate_group_ids
    if config.method != "products":
        from adwhy.tasks.interactions.torch_detection import detect_interactions  # Imports torch, which is slow.

        return detect_interactions(features, contrasts, target.label_indices, duplicate_group_ids, config)
    with progress.track_progress(Message("interactions.searching"), 2) as advance:
        effects = ProductEffects(features, contrasts, duplicate_group_ids, config.seed, advance)
        tester = InteractionTester(features, contrasts, duplicate_group_ids, effects)
        return search_interactions(tester, effects.compute_effect_rms, None, advance), None


def _resolve_search_roles(table: Table, explicit_roles: ColumnRoles, config: InteractionsConfig) -> ColumnRoles:
    roles = resolve_roles(table, explicit_roles)
    excluded_columns = {column if column in roles.inputs else table.require_column(column) for column in config.without}
    text_columns, field_columns = (
        tuple(column for column in columns if column not in excluded_columns) for columns in (roles.text, roles.field)
    )
    if len(field_columns) > MAX_SEARCH_FIELD_COUNT:
        raise InputError(
            Message(
                "interactions.too_many_fields",
                source=table.name,
                count=len(field_columns),
                max_count=MAX_SEARCH_FIELD_COUNT,
            )
        )
    if not text_columns and not field_columns:
        raise InputError(Message("interactions.no_inputs", source=table.name))
    return roles.replace(text=text_columns, field=field_columns)


def _build_within_group_target(
    creatives: Creatives, roles: ColumnRoles, config: InteractionsConfig, table_name: SourceName
) -> _SearchTarget:
    outcome = resolve_outcomes(creatives, ModelConfig.from_options(outcome=config.outcome), table_name)[0]
    assert isinstance(outcome, WithinGroupOutcome)
    row_indices, observations = outcome.extract_observations(creatives)
    comparable_mask = compute_comparable_mask(observations)
    row_indices, observations = row_indices[comparable_mask], observations.select_rows(comparable_mask)
    _check_distinct_row_count(creatives.duplicate_group_ids[row_indices], table_name)
    effect_scale = outcome.std if isinstance(outcome, ValueOutcome) else 1.0
    contrast = OutcomeContrast(np.arange(len(row_indices)), observations)
    return _SearchTarget(
        outcome.name, roles.value or outcome.name, creatives.take(row_indices), [contrast], effect_scale
    )


def _build_label_target(
    creatives: Creatives, roles: ColumnRoles, config: InteractionsConfig, table_name: SourceName
) -> _SearchTarget:
    """Contrast each label with the first. Additive logits imply additive log-odds between any two labels."""
    resolve_outcomes(creatives, ModelConfig.from_options(outcome=config.outcome), table_name)
    counts = creatives.metrics["label"].value_counts().sort("count", "label", descending=[True, False])
    labels = counts.filter(pl.col("count") >= _MIN_ROW_COUNT_PER_LABEL)["label"].head(MAX_LABEL_COUNT)
    if len(labels) == 2 and set(labels.str.to_lowercase()) in ({"0", "1"}, {"false", "true"}, {"no", "yes"}):
        labels = labels.sort()
    creatives = creatives.take(creatives.metrics["label"].is_in(labels.implode()).arg_true().to_numpy())
    label_indices = (
        creatives.metrics["label"].replace_strict(labels, range(len(labels)), return_dtype=pl.Int64).to_numpy()
    )
    contrasts = []
    for label_index in range(1, len(labels)):
        row_indices = np.flatnonzero((label_indices == 0) | (label_indices == label_index))
        successes = (label_indices[row_indices] == label_index).astype(float)
        observations = Observations(
            FAMILIES["binomial"],
            successes,
            np.ones(len(row_indices)),
            factorize_values(creatives.group_ids[row_indices]),
        )
        if (comparable_mask := compute_comparable_mask(observations)).any():
            contrasts.append(
                OutcomeContrast(
                    row_indices[comparable_mask], observations.select_rows(comparable_mask), label_index - 1
                )
            )
    if not contrasts:
        raise InputError(Message("interactions.too_few_labels", source=table_name, min_count=_MIN_ROW_COUNT_PER_LABEL))
    _check_distinct_row_count(creatives.duplicate_group_ids, table_name)
    plotted_labels = (labels[contrasts[0].output_index + 1], labels[0])
    return _SearchTarget(
        "label", str(roles.label), creatives, contrasts, labels=plotted_labels, label_indices=label_indices
    )


def _check_distinct_row_count(duplicate_group_ids: Ints, table_name: SourceName) -> None:
    if (count := len(np.unique(duplicate_group_ids))) < MIN_CREATIVE_COUNT:
        raise InputError(
            Message("interactions.too_few_rows", source=table_name, count=count, min_count=MIN_CREATIVE_COUNT)
        )


def _build_features(
    target: _SearchTarget, roles: ColumnRoles, table_name: SourceName
) -> tuple[list[InteractionFeature], dict[str, str]]:
    """Return the features, and the reason for each input column that is excluded."""
    inputs = target.creatives.rows.inputs
    knot_count = int(np.clip(target.effective_row_count // (8 * max(len(roles.field), 1)), 3, 16))
    feature_by_column = {column: build_field_feature(inputs[column], knot_count) for column in roles.field}
    features = list(filter(None, feature_by_column.values()))
    unusable_columns = [column for column, feature in feature_by_column.items() if feature is None]
    left_out = dict.fromkeys(unusable_columns, str(Message("interactions.reason_no_recurring_values")))
    left_out |= dict.fromkeys(roles.media, str(Message("interactions.reason_media")))
    if roles.text:
        texts = inputs.select(pl.concat_str(roles.text, separator="\n")).to_series()
        features = [
            *build_word_features(texts, roles.field, min(MAX_WORD_FEATURE_COUNT, target.effective_row_count // 3)),
            *features,
        ]
    if len(features) < 2:
        raise InputError(Message("interactions.too_few_features", source=table_name, count=len(features)))
    return features, left_out


def _rank_interactions(
    test_results: dict[IndexSet, InteractionTestResult], features: Sequence[InteractionFeature], effect_scale: float
) -> tuple[Interaction, ...]:
    """Sort by descending strength. Untested word pairs are omitted, since there are too many to list."""
    ranked: list[Interaction] = []
    for members, test_result in sorted(test_results.items(), key=lambda item: -item[1].strength):
        names, kinds = zip(*((features[index].name, features[index].kind) for index in members), strict=True)
        if test_result.cells or "word" not in kinds:
            plotted_cells = test_result.cells if test_result.is_significant or len(ranked) < _MAX_PLOTTED_COUNT else ()
            cells = tuple(
                replace(cell, effect=effect_scale * cell.effect, margin=effect_scale * cell.margin)
                for cell in plotted_cells
            )
            ranked.append(
                Interaction(names, kinds, test_result.strength, test_result.is_significant, test_result.p_value, cells)
            )
    return tuple(ranked)
