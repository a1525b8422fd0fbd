"""Rendering of the copy editor, the fragments that its script swaps in, and the JSON API's page."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from adwhy.data.text_limits import PLATFORM_LIMITS
from adwhy.interfaces.web.views import render_page
from adwhy.rendering.formatters import format_column_label
from adwhy.rendering.pages import render_template
from adwhy.rendering.sections import compute_term_effect_scale
from adwhy.tasks.drafts.editor import DraftEditor, DraftEvaluation, DraftScore
from adwhy.tasks.drafts.results import Edit, RowCells
from adwhy.tasks.write.wording import Style

_EXAMPLE_HEADLINE = "She asked one simple question, and nobody could answer it"


class SavedDraft(NamedTuple):
    cells: Mapping[str, str | None]
    """The cells as stored."""
    evaluation: DraftEvaluation | None
    """None if the current model cannot score the draft."""
    unused_values: Sequence[str]
    """The values in columns that the model lacks."""


def render_editor_page(editor: DraftEditor | None, **variables: Any) -> str:
    if editor is None:
        return render_page("editor", editor=None, **variables)
    return render_page(
        "editor",
        editor=editor,
        example=_select_example_cells(editor),
        format_column_label=format_column_label,
        platform_limits=PLATFORM_LIMITS,
        styles=get_args(Style),
        **variables,
    )


def render_api_page(editor: DraftEditor | None, **variables: Any) -> str:
    request_body = None
    if editor:
        example = _select_example_cells(editor)
        row = {column: example[column] for column in editor.roles.text + editor.roles.field}
        request_body = shlex.quote(json.dumps({"rows": [row]}, ensure_ascii=False))
    return render_page("api", request_body=request_body, **variables)


def render_draft_score(editor: DraftEditor, score: DraftScore | None) -> str:
    return _render_fragment("score", editor, evaluation=score)


def render_draft_evaluation(editor: DraftEditor, evaluation: DraftEvaluation | None) -> dict[str, Any]:
    """Render the effects and the best ad as `html`, and each column's highlighted text as `marks`."""
    columns = evaluation.draft_explanation.texts if evaluation else {}
    return {
        "html": _render_fragment("evaluation", editor, evaluation=evaluation),
        "marks": {
            column: _render_fragment("highlights", editor, evaluation=evaluation, column=column) for column in columns
        },
    }


def render_edits(editor: DraftEditor, edits: Sequence[Edit]) -> str:
    return _render_fragment("edits", editor, edits=edits)


def render_saved_drafts(editor: DraftEditor, drafts: Sequence[SavedDraft]) -> str:
    """Group the drafts by their reference ad and its predicted rate, the highest score first."""
    groups = defaultdict(list)
    for draft in sorted(drafts, key=_get_score, reverse=True):
        comparison = draft.evaluation.comparison if draft.evaluation else None
        groups[comparison and (id(comparison.reference_ad), comparison.reference_rate)].append(draft)
    return _render_fragment("saved_drafts", editor, draft_groups=list(groups.values()))


def _render_fragment(fragment_name: str, editor: DraftEditor, **variables: Any) -> str:
    effect_scale = compute_term_effect_scale(editor.reference_ads.term_effects)
    return render_template(f"web/{fragment_name}.html", editor=editor, effect_scale=effect_scale, **variables)


def _get_score(draft: SavedDraft) -> float:
    return draft.evaluation.draft_explanation.score if draft.evaluation else float("-inf")


def _select_example_cells(editor: DraftEditor) -> RowCells:
    """Return the running ad with the lowest predicted effect, which has the most to gain from edits."""
    if not (ads := editor.reference_ads.ads):
        return dict.fromkeys(editor.roles.text, _EXAMPLE_HEADLINE)
    return min(ads, key=lambda ad: (not ad.is_running, ad.posterior_effect - ad.posterior_residual)).cells
