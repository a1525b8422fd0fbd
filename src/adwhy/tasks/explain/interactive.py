"""Explain drafts as they are typed."""

from threading import Lock, Thread

from adwhy.core.results import RowExplanation
from adwhy.data.table import Table
from adwhy.explain.attribution import AttributionProblem
from adwhy.explain.config import AttributionConfig
from adwhy.explain.method_selection import (
    MIN_AGREEMENT,
    MIN_DRAFT_WORD_COUNT,
    is_one_pass_candidate,
    measure_one_pass_agreement,
)
from adwhy.models.fitted_model import FittedModel
from adwhy.tasks.explain.explanation import explain_rows


class InteractiveExplainer:
    """Explains a long draft in one pass, once that has been validated on `validation_table`, if there is one.

    The first long draft starts the validation in the background. Until it passes, every draft is explained by removal.
    """

    def __init__(self, model: FittedModel, validation_table: Table | None) -> None:
        self._model, self._validation_table = model, validation_table
        self._agreement: float | None = None
        self._validation_lock = Lock()
        self.validation_thread = Thread(target=self._measure_agreement, daemon=True)

    def _measure_agreement(self) -> None:
        if self._validation_table is None:
            return
        rows, _ = self._model.extract_rows(self._validation_table).deduplicate_rows()
        problem = AttributionProblem(self._model, rows, self._model.get_outcome(None), AttributionConfig())
        self._agreement = measure_one_pass_agreement(problem)

    def explain_row(self, table: Table) -> RowExplanation:
        """Explain the main outcome for the one row of `table`."""
        is_candidate = is_one_pass_candidate(self._model, self._model.extract_rows(table), MIN_DRAFT_WORD_COUNT)
        is_validated = is_candidate and (self._agreement or 0) >= MIN_AGREEMENT
        explanation = explain_rows(self._model, table, outcome=None, method="one-pass" if is_validated else "removal")
        if is_candidate and self._validation_lock.acquire(blocking=False):  # Never released, so it starts once.
            self.validation_thread.start()
        return explanation.rows[0]
