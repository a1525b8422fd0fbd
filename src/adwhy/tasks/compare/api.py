"""`adwhy.compare`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adwhy.explain.config import AttributionConfig
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.rendering.progress_bars import show_progress
from adwhy.tasks.compare.comparison import CompareResult, compare_models, read_model_contexts
from adwhy.tasks.compare.page import render_comparison_fragment
from adwhy.tasks.compare.task import PAGE_OUTPUT
from adwhy.tasks.explain import ExplainTask, Explanation
from adwhy.tasks.model_loading import ModelHolder


@dataclass(frozen=True)
class Comparison:
    """Several models' explanations of the same rows. It displays itself in a notebook."""

    _result: CompareResult

    @property
    def explanations(self) -> dict[str, dict[str, Explanation]]:
        """What `Model.explain` returns, by outcome and then by model name."""
        return {
            outcome: {name: ExplainTask().build_python_result(result) for name, result in results_by_model.items()}
            for outcome, results_by_model in self._result.items()
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the comparison as one offline page.

        Parameters
        ----------
        path : path
            An `.html` file.

        Examples
        --------
        >>> comparison.save("compared.html")
        """
        PAGE_OUTPUT.write_result(self._result, Path(path))

    def _repr_html_(self) -> str:
        return render_comparison_fragment(self._result)


@show_progress()
def compare(
    models: Mapping[str, ModelHolder], data: Sources, *, phrases: bool = True, **reader_options: Any
) -> Comparison:
    """Explain the same rows with several models, at each level of their labels.

    Parameters
    ----------
    models : dict from str to Model
        The models, under the names that the page shows.
    data : path, DataFrame or list of these
        The rows to explain.
    phrases : bool, default True
        Treat a phrase such as free shipping as one part.
    **reader_options
        How to read the files, as for `adwhy.inspect`.

    Returns
    -------
    Comparison
        `explanations` by outcome, then by model. It displays itself in a notebook.

    Examples
    --------
    >>> adwhy.compare({"old": old_model, "new": new_model}, "drafts.csv").save("compared.html")
    """
    fitted_models = {name: model.fitted_model for name, model in models.items()}
    contexts = read_model_contexts(fitted_models, data, ReaderConfig.from_options(**reader_options))
    return Comparison(compare_models(contexts, AttributionConfig.from_options(phrases=phrases)))
