"""The result of `adwhy.interactions`."""

import os

from adwhy.explain.interactions import results
from adwhy.tasks.task_result import TaskResult


class Interactions(TaskResult[results.Interactions]):
    """`pairs` and `sets`, strongest first. Those that are `significant` passed the test against the additive null."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a file.

        Parameters
        ----------
        path : str or path-like
            An offline page (`.html`), or JSON (`.json`).

        Examples
        --------
        >>> adwhy.interactions("houses.csv", value="price").save("interactions.html")
        """
        self._write_output("out", path)

    def _repr_html_(self) -> str:
        from adwhy.tasks.interactions.page import render_fragment

        return render_fragment(self._result)
