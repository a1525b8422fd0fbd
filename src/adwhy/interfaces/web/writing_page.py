"""Routes of the copy editor's findings and rewrites."""

from fastapi import APIRouter

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.text_limits import CopyPlatform, infer_copy_field
from adwhy.interfaces.web.dependencies import RequestRow, WorkbenchDependency, resolve_media_paths
from adwhy.rendering.pages import render_template
from adwhy.tasks.check import check_texts
from adwhy.tasks.drafts.draft_cells import parse_draft, select_model_columns
from adwhy.tasks.write import view
from adwhy.tasks.write.config import WriteOptions
from adwhy.tasks.write.wording import Style

_REWRITE_COUNT = 4

router = APIRouter(include_in_schema=False)


@router.post("/editor/findings")
def check_draft(
    workbench: WorkbenchDependency, draft: RequestRow, platform: CopyPlatform | None = None
) -> dict[str, str]:
    roles, catalog, rows = workbench.require_editor().roles, workbench.copy_tools.catalog, []
    for column in roles.text:
        if text := draft.get(column):
            context = [cell for name in (*roles.text, *roles.field) if name != column and (cell := draft.get(name))]
            field = infer_copy_field(column)
            (findings,) = check_texts([text], platform=platform, field=field, catalog=catalog, context=context)
            rows += [(column, text[finding.start : finding.end], finding) for finding in findings]
    return {"html": render_template("web/findings.html", rows=rows, platform=platform, has_catalog=bool(catalog))}


@router.post("/editor/rewrites")
def write_rewrites(
    workbench: WorkbenchDependency,
    draft: RequestRow,
    column: str,
    style: Style = "better",
    platform: CopyPlatform | None = None,
) -> dict[str, str]:
    editor = workbench.require_editor()
    if column not in editor.roles.text:
        raise InputError(Message("web.not_a_text_column", column=column))
    (cells,) = resolve_media_paths(workbench, editor.roles.media, [select_model_columns(editor.roles, draft)])
    options = WriteOptions(count=_REWRITE_COUNT, style=style, platform=platform)
    with workbench.copy_tools.acquire_writer(editor) as writer:
        result = writer.write_rewrites(parse_draft(editor.model, editor.reference_ads, cells), column, options)
    beats_baseline = editor.model.metadata.backtest.beats_baseline
    html = render_template("web/rewrites.html", result=result, column=column, view=view, beats_baseline=beats_baseline)
    return {"html": html}
