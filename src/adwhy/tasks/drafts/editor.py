"""Evaluation of a single draft: its explanation, its comparison with the best ad, and suggested edits."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import polars as pl

from adwhy.core.results import RowExplanation
from adwhy.models.fitted_model import FittedModel
from adwhy.tasks.drafts.draft_cells import format_group_label, list_group_columns, parse_draft
from adwhy.tasks.drafts.duplicate_ads import is_duplicate_ad
from adwhy.tasks.drafts.edit_suggestions import EditSuggester
from adwhy.tasks.drafts.reference_ads import (
    build_draft_table,
    build_reference_row,
    compare_with_reference,
    get_rate_outcome,
    score_ads,
)
from adwhy.tasks.drafts.results import DraftComparison, Edit, ReferenceAd, ReferenceAds, RowCells
from adwhy.tasks.drafts.unseen_values import UnseenValue, find_unseen_values
from adwhy.tasks.explain import InteractiveExplainer

_MAX_EDIT_COUNT, _MIN_SCORE_GAIN = 5, 0.02
_EXPLANATION_CACHE_SIZE = 256
_AVERAGE_AD = ReferenceAd(
    title="",
    cells={},
    is_running=False,
    observed_rate=0,
    exposure=0,
    posterior_effect=0,
    posterior_residual=0,
    posterior_variance=0,
)


@dataclass(frozen=True)
class DraftScore:
    prediction: dict[str, Any]
    """The rate and its interval, by the names of `predict`'s columns."""
    comparison: DraftComparison
    cells: RowCells
    """The row that was scored."""
    reference_cells: RowCells | None
    """The best ad in the draft's audience and comparison group. None without reference ads."""
    is_duplicate: bool
    """Whether the draft duplicates the best ad."""
    unseen_values: list[UnseenValue]
    group_audience: RowCells
    """The audience that the chosen ad set ran for, if the draft has another; otherwise empty."""


@dataclass(frozen=True)
class DraftEvaluation(DraftScore):
    draft_explanation: RowExplanation
    reference_explanation: RowExplanation | None


class DraftEditor:
    """A draft's cells may lack any column. Media paths must be absolute.

    A draft is scored in the comparison group that its cells name, or at the account average if they name none.
    Without reference ads, as for the pretrained model, it is compared with the average ad.
    """

    def __init__(self, model: FittedModel, reference_ads: ReferenceAds) -> None:
        self.model, self.reference_ads, self.roles = model, reference_ads, model.metadata.roles
        self.group_columns = list_group_columns(self.roles)
        self._edit_suggester = EditSuggester(reference_ads, self.roles.text)
        ad_cells = [ad.cells for ad in reference_ads.ads]
        self._explainer = InteractiveExplainer(model, build_draft_table(ad_cells) if ad_cells else None)
        self._explain_items_cached = lru_cache(_EXPLANATION_CACHE_SIZE)(self._explain_items)
        self._score_items_cached = lru_cache(_EXPLANATION_CACHE_SIZE)(self._score_items)

    def _explain_items(self, items: tuple[tuple[str, str | float | None], ...]) -> RowExplanation:
        return self._explainer.explain_row(build_draft_table([dict(items)]))

    def _explain_row(self, cells: RowCells) -> RowExplanation:
        return self._explain_items_cached(tuple(cells.items()))

    def list_groups(self) -> list[RowCells]:
        """Return the group cells of each ad set that the model has an intercept for."""
        intercepts, columns = get_rate_outcome(self.model).intercepts, self.group_columns
        key_indices = [intercepts.group_columns.index(column) for column in columns]
        keys = {tuple(group.key[index] for index in key_indices) for group in intercepts.groups}
        return [dict(zip(columns, key, strict=True)) for key in sorted(keys, key=lambda key: key[::-1]) if any(key)]

    def format_group_label(self, cells: RowCells) -> str:
        return format_group_label(self.roles, cells)

    def _find_group_audience(self, cells: RowCells) -> RowCells:
        group_cells = {column: cells[column] for column in self.group_columns if column in cells}
        ad = next((ad for ad in self.reference_ads.ads if group_cells.items() <= ad.cells.items()), None)
        if not group_cells or ad is None:
            return {}
        audience = {column: ad.cells[column] for column in get_rate_outcome(self.model).intercepts.field_effects}
        return {} if audience.items() <= cells.items() else audience

    def _score_items(self, items: tuple[tuple[str, str | float | None], ...]) -> float:
        return float(score_ads(self.model, [dict(items)])[0])

    def score_draft(self, draft: RowCells) -> DraftScore:
        """Encode each changed text once. An explanation encodes it again for each of its words."""
        model, reference_ads, outcome = self.model, self.reference_ads, get_rate_outcome(self.model)
        cells = parse_draft(model, reference_ads, draft)
        rows = model.extract_rows(build_draft_table([cells]))
        output = model.predict_outputs(rows, write_cache=False).outputs[outcome.name]
        if reference_ads.ads:
            best_ad = reference_ads.find_best_ad(cells)
            reference_cells = build_reference_row(model, reference_ads, best_ad, cells)
            reference_score = self._score_items_cached(tuple(reference_cells.items()))
            is_duplicate = is_duplicate_ad(self.roles, reference_ads.audience_columns, cells, best_ad.cells)
        else:
            best_ad, reference_cells, is_duplicate = _AVERAGE_AD, None, False
            reference_score = float(outcome.intercepts.predict_intercepts(rows)[0][0])
        score = float(outcome.compute_scores(rows, output, output)[0])
        return DraftScore(
            prediction=pl.DataFrame(outcome.build_prediction_columns(rows, output)).row(0, named=True),
            comparison=compare_with_reference(model, score, best_ad, reference_score, is_duplicate=is_duplicate),
            cells=cells,
            reference_cells=reference_cells,
            is_duplicate=is_duplicate,
            unseen_values=find_unseen_values(model, reference_ads, rows),
            group_audience=self._find_group_audience(cells),
        )

    def evaluate_draft(self, draft: RowCells) -> DraftEvaluation:
        score = self.score_draft(draft)
        return DraftEvaluation(
            **vars(score),
            draft_explanation=self._explain_row(score.cells),
            reference_explanation=self._explain_row(score.reference_cells) if score.reference_cells else None,
        )

    def suggest_edits(self, draft: RowCells) -> list[Edit]:
        """Return the edits that raise the score, best first, one per phrase; none unless the model beats baseline."""
        if not self.model.metadata.backtest.beats_baseline:
            return []
        cells = parse_draft(self.model, self.reference_ads, draft)
        edits = list(self._edit_suggester.generate_edits(cells, self._explain_row(cells)))
        base_score, *scores = score_ads(self.model, [cells, *(cells | {edit.column: edit.text} for edit in edits)])
        edits = [replace(edit, effect=float(score - base_score)) for edit, score in zip(edits, scores, strict=True)]
        best_edit_by_phrase: dict[str, Edit] = {}
        for edit in sorted(edits, key=lambda edit: -edit.effect):
            best_edit_by_phrase.setdefault(edit.added or edit.removed, edit)
        return [edit for edit in best_edit_by_phrase.values() if edit.effect > _MIN_SCORE_GAIN][:_MAX_EDIT_COUNT]
