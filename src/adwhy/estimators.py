"""adwhy's models as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from adwhy import fit
from adwhy.core.option_types import ColumnNames
from adwhy.interfaces.python.model import Model

__all__ = ["Classifier", "Regressor"]

_TARGET_COLUMN = "(target)"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Inputs are a pandas or polars frame, a list of texts, or an array, whose columns are named x0, x1 and so on."""

    model_: Model

    def __init__(
        self,
        *,
        text: ColumnNames = None,
        image: ColumnNames = None,
        video: ColumnNames = None,
        field: ColumnNames = None,
        encoder: str | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.text, self.image, self.video, self.field = text, image, video, field
        self.encoder, self.epochs, self.seed, self.options = encoder, epochs, seed, options

    def _fit_model(self, inputs: Any, role: str, target: NDArray[Any]) -> Self:
        check_consistent_length(inputs, target)
        frame, fit_options = _to_frame(inputs), self.get_params(deep=False)
        frame = (frame.with_columns if isinstance(frame, pl.DataFrame) else frame.assign)(**{_TARGET_COLUMN: target})
        if frame.columns[0] == "text" and len(frame.columns) == 2:
            fit_options["text"] = "text"
        fit_options |= {role: _TARGET_COLUMN, **(fit_options.pop("options") or {})}
        self.model_ = fit(frame, **fit_options)
        return self

    def _get_fitted_model(self) -> Model:
        check_is_fitted(self)
        return self.model_


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn classifier that calls `adwhy.fit`. `model_` is the fitted `Model`.

    Parameters
    ----------
    text, image, video, field : str or list of str, optional
        The input columns, as for `adwhy.fit`.
    encoder : str, optional
        bilstm, gru, or a backbone's hub name or directory.
    epochs, seed : int, optional
        The maximum number of epochs, and the random seed.
    options : dict, optional
        Any other options of `adwhy.fit`.

    Examples
    --------
    >>> Classifier(text="review").fit(rows, labels).predict(new_rows)
    """

    def fit(self, inputs: Any, y: Any) -> Self:
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(column_or_1d(y), return_inverse=True)
        return self._fit_model(inputs, "label", class_indices)

    def predict_proba(self, inputs: Any) -> NDArray[np.float64]:
        """Return probabilities of shape (row_count, class_count), in the order of `classes_`."""
        probabilities = self._get_fitted_model().probabilities(_to_frame(inputs))
        return probabilities.select(str(index) for index in range(len(self.classes_))).to_numpy()

    def predict(self, inputs: Any) -> NDArray[Any]:
        class_indices = self._get_fitted_model().predict(_to_frame(inputs))["predicted"].to_numpy()
        return np.asarray(self.classes_[class_indices])


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn regressor that calls `adwhy.fit`. `model_` is the fitted `Model`.

    Parameters
    ----------
    text, image, video, field : str or list of str, optional
        The input columns, as for `adwhy.fit`.
    encoder : str, optional
        bilstm, gru, or a backbone's hub name or directory.
    epochs, seed : int, optional
        The maximum number of epochs, and the random seed.
    options : dict, optional
        Any other options of `adwhy.fit`.

    Examples
    --------
    >>> Regressor(text="review").fit(rows, values).predict(new_rows)
    """

    def fit(self, inputs: Any, y: Any) -> Self:
        return self._fit_model(inputs, "value", column_or_1d(y, dtype=float))

    def predict(self, inputs: Any) -> NDArray[np.float64]:
        return self._get_fitted_model().predict(_to_frame(inputs))["predicted"].to_numpy()


def _to_frame(inputs: Any) -> Any:
    if hasattr(inputs, "columns") and all(isinstance(name, str) for name in inputs.columns):
        return inputs
    cells = np.asarray(inputs.toarray() if hasattr(inputs, "toarray") else inputs, dtype=object)
    columns = {"text": cells} if cells.ndim == 1 else {f"x{index}": column for index, column in enumerate(cells.T)}
    return pl.DataFrame({name: column.tolist() for name, column in columns.items()}, strict=False)
