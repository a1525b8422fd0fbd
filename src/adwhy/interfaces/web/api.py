"""The JSON API. Its results equal those of `adwhy predict` and `adwhy explain`."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.interfaces.web.dependencies import (
    MAX_REQUEST_ROW_COUNT,
    RequestRow,
    WorkbenchDependency,
    check_explanation_cost,
    resolve_media_paths,
)
from adwhy.interfaces.web.state import WorkbenchState
from adwhy.rendering import records
from adwhy.tasks.drafts.draft_cells import select_model_columns
from adwhy.tasks.drafts.editor import DraftEditor
from adwhy.tasks.drafts.reference_ads import build_draft_table
from adwhy.tasks.drafts.results import Edit, RowCells
from adwhy.tasks.drafts.unseen_values import find_unseen_values
from adwhy.tasks.explain.explanation import explain_rows
from adwhy.tasks.predict.prediction import run_prediction

router = APIRouter(prefix="/api")


class ScoringRequest(FrozenModel):
    rows: list[RequestRow] = Field(
        min_length=1, max_length=MAX_REQUEST_ROW_COUNT, description="Each draft's cells, by column."
    )
    outcome: str | None = Field(default=None, description="The outcome to score: ctr (the default) or cvr.")


class UnseenValueWarning(FrozenModel):
    column: str
    value: str
    rows: list[int] = Field(description="The indices of the rows that have the value, from 0.")
    message: str


class ScoringResponse(FrozenModel):
    warnings: list[UnseenValueWarning] = Field(
        description="Each audience, other category or ad set that the model does not recognize, and scores as blank."
    )


class Predictions(ScoringResponse):
    rows: list[dict[str, float]] = Field(description="In order: score, and ctr, ctr_low, ctr_high, cvr and so on.")


class Explanations(ScoringResponse):
    rows: list[dict[str, Any]] = Field(description="In order: score, the rate, and parts, each with its effect.")


class Edits(ScoringResponse):
    edits: list[Edit]


def _parse_request_rows(workbench: WorkbenchState, editor: DraftEditor, rows: list[RequestRow]) -> list[RowCells]:
    """Reject any column that the model lacks, so that no other spelling of a media column can carry a path."""
    roles = editor.roles
    model_columns = (*roles.inputs, *roles.within, *([roles.tags.column] if roles.tags else []))
    if unknown_columns := sorted({column for row in rows for column in row} - set(model_columns)):
        raise InputError(Message("web.unknown_column", column=unknown_columns[0][:60], columns=model_columns))
    return resolve_media_paths(workbench, roles.media, rows)


def _list_warnings(editor: DraftEditor, table: Table) -> list[UnseenValueWarning]:
    unseen_values = find_unseen_values(editor.model, editor.reference_ads, editor.model.extract_rows(table))
    return [UnseenValueWarning(**vars(value), message=str(value.to_message())) for value in unseen_values]


@router.get("/model")
def get_model_info(workbench: WorkbenchDependency) -> dict[str, Any]:
    """Return the model's input columns, the known values of its fields, its ad sets and its backtest."""
    with workbench.acquire_editor() as editor:
        return {
            "columns": editor.roles.model_dump(include={"text", "image", "video", "field", "within"}),
            "choices": editor.reference_ads.categories_by_column,
            "contexts": editor.list_groups(),
            "backtest": records.build_evaluation_record(editor.model.metadata.backtest),
        }


@router.post("/predict")
def predict_drafts(workbench: WorkbenchDependency, request: ScoringRequest) -> Predictions:
    """Predict each draft's score and rates, with 90% intervals."""
    with workbench.acquire_editor() as editor:
        table = build_draft_table(_parse_request_rows(workbench, editor, request.rows))
        predictions = run_prediction(
            editor.model, table, outcome_name=request.outcome, at_impressions=None, budget=None
        )
        return Predictions(rows=predictions[:, table.cells.width :].to_dicts(), warnings=_list_warnings(editor, table))


@router.post("/explain")
def explain_drafts(workbench: WorkbenchDependency, request: ScoringRequest) -> Explanations:
    """Return the effect of each word, region, frame and field of each draft."""
    with workbench.acquire_editor() as editor:
        check_explanation_cost(request.rows)
        table = build_draft_table(_parse_request_rows(workbench, editor, request.rows))
        explanation = explain_rows(editor.model, table, outcome=request.outcome)
        return Explanations(
            rows=list(map(records.build_row_record, explanation.rows)), warnings=_list_warnings(editor, table)
        )


@router.post("/edits")
def suggest_edits(workbench: WorkbenchDependency, draft: RequestRow) -> Edits:
    """Suggest changes to one draft's copy that the model scores higher."""
    with workbench.acquire_editor() as editor:
        check_explanation_cost([draft])
        cells = select_model_columns(editor.roles, *_parse_request_rows(workbench, editor, [draft]))
        return Edits(edits=editor.suggest_edits(cells), warnings=_list_warnings(editor, build_draft_table([cells])))
