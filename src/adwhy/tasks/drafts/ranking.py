"""Rank drafts against the best ad of their audience, and plan the next test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from adwhy.core.errors import InputError
from adwhy.data.ad_identity import extract_names
from adwhy.data.table import Table
from adwhy.models.fitted_model import FittedModel
from adwhy.tasks.drafts.comparison import compare_with_best_ads, map_batches
from adwhy.tasks.drafts.draft_cells import (
    format_group_label,
    has_content,
    list_unused_values,
    parse_draft,
    parse_drafts,
    select_model_columns,
)
from adwhy.tasks.drafts.experiment_planning import PlanOptions, plan_tests
from adwhy.tasks.drafts.reference_ads import build_draft_table
from adwhy.tasks.drafts.results import DraftRanking, PlannedTest, RankedDraft, ReferenceAds, RowCells
from adwhy.tasks.explain import explain_rows

_TOP_DRAFT_COUNT = 10


@dataclass(frozen=True)
class _Draft:
    cells: RowCells
    name: str | None
    is_saved: bool = False


def add_drafts(
    ranking: DraftRanking,
    model: FittedModel | None,
    table: Table | None,
    saved_drafts: Sequence[Mapping[str, str | None]] = (),
    find_media_path: Callable[[str], str | None] = lambda _: None,
) -> DraftRanking:
    """Return `ranking` with the rows of `table` and the editor's `saved_drafts` as its drafts.

    Only `table` can raise `InputError`. A saved draft that cannot be scored goes to `unscored_drafts`.
    """
    reference_ads = ranking.reference_ads
    if model is None or reference_ads is None:
        return replace(ranking, unscored_drafts=tuple(map(_join_cells, saved_drafts)))
    drafts, unscored_drafts = _parse_table_drafts(model, reference_ads, table) if table else [], []
    for saved_draft in saved_drafts:
        if draft := _parse_saved_draft(model, reference_ads, saved_draft, find_media_path):
            drafts.append(draft)
        else:
            unscored_drafts.append(_join_cells(saved_draft))
    ranked_drafts, next_test = _rank_drafts(model, reference_ads, drafts)
    return replace(
        ranking,
        drafts=ranked_drafts,
        next_test=next_test,
        draft_count=len(drafts),
        unscored_drafts=tuple(unscored_drafts),
    )


def _join_cells(cells: Mapping[str, str | None]) -> str:
    return " · ".join(filter(None, cells.values()))


def _parse_table_drafts(model: FittedModel, reference_ads: ReferenceAds, table: Table) -> list[_Draft]:
    """A table may omit media and field columns, which are then unknown, as long as some input remains."""
    roles = model.metadata.roles
    missing_columns = [column for column in (*roles.media, *roles.field) if not table.find_column(column)]
    if roles.text or len(missing_columns) < len(roles.inputs):
        null_columns = (pl.lit(None, pl.String).alias(column) for column in missing_columns)
        table = replace(table, cells=table.cells.with_columns(null_columns))
    names = extract_names(table, table.get_role_column("ad_name"))
    return list(map(_Draft, parse_drafts(model, reference_ads, table), names))


def _parse_saved_draft(
    model: FittedModel,
    reference_ads: ReferenceAds,
    saved_draft: Mapping[str, str | None],
    find_media_path: Callable[[str], str | None],
) -> _Draft | None:
    """Return None if the model reads none of its content, a file is missing or a cell is invalid."""
    roles = model.metadata.roles
    cells = select_model_columns(roles, saved_draft)
    paths = {column: find_media_path(str(cells[column])) for column in roles.media if cells[column]}
    if not has_content(roles, cells) or not all(paths.values()):
        return None
    try:
        cells = parse_draft(model, reference_ads, cells | paths)
    except InputError:
        return None
    # Cells in columns that the model lacks still identify the draft to its author.
    return _Draft(cells, " · ".join(list_unused_values(roles, saved_draft)) or None, is_saved=True)


def _rank_drafts(
    model: FittedModel, reference_ads: ReferenceAds, drafts: Sequence[_Draft]
) -> tuple[tuple[RankedDraft, ...], PlannedTest | None]:
    roles, rows = model.metadata.roles, [draft.cells for draft in drafts]
    comparisons, candidates = compare_with_best_ads(model, reference_ads, rows)
    order = sorted(range(len(rows)), key=lambda index: -comparisons[index].lift.value)
    next_test = next(iter(plan_tests(model, candidates, reference_ads.audience_columns, PlanOptions())), None)
    selected_indices = {draft.row_number - 1 for draft in next_test.drafts} if next_test else set()
    listed_indices = [
        index
        for rank, index in enumerate(order)
        if rank < _TOP_DRAFT_COUNT or index in selected_indices or drafts[index].is_saved
    ]
    explanations = map_batches(
        lambda batch: explain_rows(model, build_draft_table(batch), outcome=None).rows,
        [rows[index] for index in listed_indices],
    )
    ranked_drafts = tuple(
        RankedDraft(
            row_number=index + 1,
            name=drafts[index].name,
            explanation=explanation,
            comparison=comparisons[index],
            is_selected_for_test=index in selected_indices,
            is_saved=drafts[index].is_saved,
            group_label=format_group_label(roles, rows[index]),
        )
        for index, explanation in zip(listed_indices, explanations, strict=True)
    )
    return ranked_drafts, next_test
