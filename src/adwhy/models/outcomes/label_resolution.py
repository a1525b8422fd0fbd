"""Validate the label options, and build the outcomes of a labeled table."""

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import ModelConfig
from adwhy.data.ordinal_levels import infer_level_values
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outcomes.ordinal import OrdinalOutcome
from adwhy.models.outcomes.parent import ParentLabelOutcome

_MAX_LABEL_COUNT, _MAX_LEVEL_COUNT = 2000, 101
_RARE_LABEL_ROW_COUNT = 5


def check_label_options(roles: ColumnRoles, config: ModelConfig) -> None:
    """Raise `InputError` for label options that conflict."""
    is_ordinal, hierarchy = config.outcomes.ordinal or config.outcomes.order, config.architecture.hierarchy
    if not roles.label and (is_ordinal or hierarchy):
        raise InputError(Message("models.label_required"))
    if is_ordinal and roles.parent_label:
        raise InputError(Message("models.ordinal_with_parent"))
    if roles.parent_label and config.outcomes.outcome:
        raise InputError(Message("models.outcome_with_parent"))
    if config.architecture.word_skip is not None and not hierarchy:
        raise InputError(Message("models.word_skip_without_hierarchy"))
    if hierarchy not in (None, "single") and not roles.parent_label:
        raise InputError(Message("models.hierarchy_without_parent", hierarchy=hierarchy))
    if hierarchy == "single" and roles.parent_label:
        raise InputError(Message("models.single_hierarchy_with_parent"))
    has_single_text = len(roles.text_inputs) == 1 and not (roles.media or roles.subject)
    if hierarchy and not (config.encoders.encoder == "bilstm" and has_single_text):
        raise InputError(Message("models.invalid_hierarchy_inputs"))


def build_label_outcomes(metrics: pl.DataFrame, config: ModelConfig, table_name: SourceName) -> list[LabelOutcome]:
    counts = dict(metrics["label"].value_counts().sort("label").iter_rows())
    is_ordinal = config.outcomes.ordinal or bool(config.outcomes.order)
    max_count = _MAX_LEVEL_COUNT if is_ordinal else _MAX_LABEL_COUNT
    if not 2 <= len(counts) <= min(max_count, len(metrics) // 2):
        raise InputError(
            Message(
                "models.invalid_label_count",
                source=table_name,
                count=len(counts),
                row_count=len(metrics),
                max_count=max_count,
            )
        )
    frequencies = {label: count / len(metrics) for label, count in counts.items()}
    outcomes = [LabelOutcome(frequencies=frequencies)]
    if is_ordinal:
        level_values = infer_level_values(list(counts), config.outcomes.order, table_name)
        level_frequencies = {level: frequencies[level] for level in level_values if level in counts}
        outcomes = [OrdinalOutcome(frequencies=level_frequencies, level_values=level_values)]
    elif "parent_label" in metrics:
        outcomes.append(
            ParentLabelOutcome(frequencies=frequencies, parent_by_label=_resolve_parent_labels(metrics, table_name))
        )
    if rare_labels := [label for label, count in counts.items() if count < _RARE_LABEL_ROW_COUNT]:
        log_warning(
            Message(
                "models.rare_labels",
                source=table_name,
                count=len(rare_labels),
                example=rare_labels[0][:60],
                min_row_count=_RARE_LABEL_ROW_COUNT,
            )
        )
    return outcomes


def _resolve_parent_labels(metrics: pl.DataFrame, table_name: SourceName) -> dict[str, str]:
    """Return each label's parent, which needs to be given in only one of its rows."""
    grouped = metrics.group_by("label").agg(pl.col("parent_label").drop_nulls().unique(maintain_order=True))
    parents_by_label = dict(grouped.sort("label").iter_rows())
    for label, parents in parents_by_label.items():
        if not parents:
            raise InputError(Message("models.parent_missing", source=table_name, label=label))
        if len(parents) > 1:
            raise InputError(
                Message("models.several_parents", source=table_name, label=label, first=parents[0], second=parents[1])
            )
    if len({parent for (parent,) in parents_by_label.values()}) == 1:
        raise InputError(Message("models.single_parent", source=table_name))
    return {label: parent for label, (parent,) in parents_by_label.items()}
