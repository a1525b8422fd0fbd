"""The drafts of a workspace's report. An unusable file fails neither the fit nor the other drafts."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.table import Table
from adwhy.interfaces.web.workspace import Workspace
from adwhy.models.fitted_model import FittedModel
from adwhy.reporting.api import Report
from adwhy.tasks.drafts.ranking import add_drafts


def add_workspace_drafts(report: Report, workspace: Workspace) -> Report:
    """Rank the uploaded drafts and those saved in the editor, with a notice for each upload that has a problem."""
    model, inspection = report.details.model, report.details.inspection
    saved_drafts, find_media_path = workspace.read_saved_drafts(), workspace.build_media_store().find_path

    def add_table_drafts(table: Table | None) -> Report:
        ranking = add_drafts(report.details.drafts, model, table, saved_drafts, find_media_path)
        return report.replace_results(drafts=ranking)

    if model is None:
        return add_table_drafts(None)
    roles = model.metadata.roles
    names, notices = check_drafts(workspace, roles.text, roles.media, model)
    try:
        report = add_table_drafts(_add_empty_columns(workspace.read_drafts(names), roles.text) if names else None)
    except InputError as error:
        notices.append(Message("web.drafts_not_ranked", names=names, cause=error.message))
        report = add_table_drafts(None)
    return report.replace_results(inspection=replace(inspection, notices=(*notices, *inspection.notices)))


def check_drafts(
    workspace: Workspace, text_columns: Sequence[str], media_columns: Sequence[str], model: FittedModel | None = None
) -> tuple[list[str], list[Message]]:
    """Return the names of the usable drafts files, and notices. With a `model`, the cells are checked too."""
    content_columns, usable_names, notices = [*text_columns, *media_columns], [], []
    for name in workspace.list_uploads()["drafts"]:
        try:
            table = workspace.read_drafts([name])
            if model:
                model.extract_rows(_add_empty_columns(table, model.metadata.roles.inputs))
        except InputError as error:
            notices.append(Message("web.drafts_not_ranked", names=[name], cause=error.message))
            continue
        if content_columns and not any(map(table.find_column, content_columns)):
            notices.append(Message("web.drafts_without_content", name=name, columns=content_columns))
            continue
        usable_names.append(name)
        if missing_columns := [column for column in text_columns if not table.find_column(column)]:
            notices.append(Message("web.drafts_missing_columns", name=name, columns=missing_columns))
    return usable_names, notices


def _add_empty_columns(table: Table, columns: Sequence[str]) -> Table:
    empty_columns = [pl.lit(None, pl.String).alias(column) for column in columns if not table.find_column(column)]
    return replace(table, cells=table.cells.with_columns(empty_columns))
