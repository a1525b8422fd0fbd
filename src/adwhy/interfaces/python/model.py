"""The public `Model` class, and `load`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from adwhy.core.option_types import DeviceName
from adwhy.data.roles import ColumnRoles
from adwhy.interfaces.python.functions import build_function
from adwhy.models.fitted_model import FittedModel
from adwhy.models.model_directory import RECOMMENDER_FORMAT
from adwhy.readers.reader import Sources, read_table
from adwhy.rendering.progress_bars import show_progress
from adwhy.tasks.crosses.crosses import list_saved_crosses
from adwhy.tasks.evaluate.api import Evaluation
from adwhy.tasks.evaluate.task import EvaluateTask
from adwhy.tasks.fit.saving import save_model_with_card
from adwhy.tasks.model_loading import resolve_model
from adwhy.tasks.predict.prediction import predict_label_probabilities
from adwhy.tasks.registry import TASKS

if TYPE_CHECKING:
    from adwhy.explain.interactions.results import RecurringInteraction
    from adwhy.tasks.audit.results import Audit
    from adwhy.tasks.explain.api import Explanation
    from adwhy.tasks.madex.api import LocalInteractions
    from adwhy.tasks.plan.planning import ExperimentPlan
    from adwhy.tasks.task_result import TaskResult


class Model:
    """A fitted model. Get one from `adwhy.fit` or `adwhy.load`.

    Examples
    --------
    >>> model = adwhy.fit("past.csv")
    >>> ranked = model.predict("drafts.csv")
    >>> model.save("model")
    """

    def __init__(self, fitted_model: FittedModel) -> None:
        self.fitted_model = fitted_model

    if TYPE_CHECKING:  # The registry's tasks supply these methods.

        def predict(self, data: Sources, **options: Any) -> pl.DataFrame: ...
        def explain(self, data: Sources, **options: Any) -> "Explanation": ...
        def write(self, data: Sources, **options: Any) -> pl.DataFrame: ...
        def evaluate(self, data: Sources, **options: Any) -> Evaluation: ...
        def plan_tests(self, data: Sources, **options: Any) -> "TaskResult[ExperimentPlan]": ...
        def audit(self, data: Sources, **options: Any) -> "TaskResult[Audit]": ...
        def robustness(self, data: Sources, **options: Any) -> "TaskResult[Any]": ...
        def madex(self, data: Sources, **options: Any) -> "list[LocalInteractions]": ...
        def cross_columns(
            self, data: Sources, **options: Any
        ) -> "tuple[Sequence[RecurringInteraction], pl.DataFrame]": ...

    @property
    def backtest(self) -> Evaluation:
        """The model's metrics on held-out rows, how those were split off, and the shrinkage of its effects."""
        return Evaluation(EvaluateTask(), self.fitted_model.metadata.backtest)

    @property
    def roles(self) -> ColumnRoles:
        """The columns that the model learned from."""
        return self.fitted_model.metadata.roles

    @property
    def crosses(self) -> "tuple[RecurringInteraction, ...]":
        """The feature crosses that `fit(crosses=N)` found and added as fields."""
        return list_saved_crosses(self.fitted_model.metadata.preprocessor)

    @show_progress()
    def probabilities(self, data: Sources, **reader_options: Any) -> pl.DataFrame:
        """Predict the probability of every label, with a model that was fitted to a label.

        Parameters
        ----------
        data : path, DataFrame or list of these
            The rows to score.
        **reader_options
            How to read the files, as for `adwhy.inspect`.

        Returns
        -------
        polars.DataFrame
            A row for each input row, and a column for each label.

        Examples
        --------
        >>> adwhy.fit("reviews.csv", text="review", label="sentiment").probabilities("new.csv")
        """
        return predict_label_probabilities(
            self.fitted_model, read_table(data, self.roles, keep_all_rows=True, **reader_options)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's directory atomically.

        Parameters
        ----------
        path : path
            A new or empty directory, or that of an earlier model, which is replaced.

        Examples
        --------
        >>> adwhy.fit("past.csv").save("model")
        """
        save_model_with_card(self.fitted_model, Path(path))

    def __repr__(self) -> str:
        return f"<adwhy.Model of {', '.join(self.backtest.outcomes)} from {', '.join(self.roles.inputs)}>"

    def _repr_html_(self) -> str:
        return self.backtest._repr_html_()


class _TaskMethod:
    """A method that imports its task on first use."""

    def __init__(self, task_name: str) -> None:
        self._task_name = task_name

    def __get__(self, model: Model | None, owner: type[Model]) -> Any:
        return build_function(self._task_name).__get__(model, owner)


def _add_task_methods() -> None:
    for task_name, registration in TASKS.items():
        owner_name, _, method_name = registration.python_name.partition(".")
        if owner_name == "Model":
            setattr(Model, method_name, _TaskMethod(task_name))


_add_task_methods()


def load(path: str | os.PathLike[str], *, text: str | None = None, device: DeviceName = "cpu") -> "Model | Any":
    """Open a model directory that `save`, `adwhy fit` or `adwhy recommend` wrote.

    Parameters
    ----------
    path : path
        The model's directory, or 'pretrained' for the shipped model of English headlines.
    text : str, optional
        The text column, if it is named otherwise than in training.
    device : {'auto', 'cpu', 'cuda'}, default 'cpu'
        Where the networks run. auto takes a GPU when there is one.

    Returns
    -------
    Model or Recommender

    Examples
    --------
    >>> adwhy.load("model").predict("drafts.csv")
    """
    if isinstance(path, str | os.PathLike) and RECOMMENDER_FORMAT.read_version(Path(path)) is not None:
        from adwhy.tasks.recommend.api import Recommender
        from adwhy.tasks.recommend.serialization import load_recommender

        return Recommender(load_recommender(Path(path)))
    return Model(resolve_model(path, device, text))
