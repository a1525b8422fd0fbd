"""The result of `adwhy.target`."""

import os

from adwhy.tasks.target import targeting, view
from adwhy.tasks.task_result import TaskResult


class Targeting(TaskResult[targeting.TargetingResult]):
    """Users ranked by their estimated treatment effect.

    `ranked` is the table with each row's `effect` and `rank`. `beats_random` says whether to trust the ranking.
    """

    @property
    def treated(self) -> str:
        """The name of the treated group."""
        return str(self._result.treated)

    @property
    def control(self) -> str:
        """The name of the control group."""
        return str(self._result.control)

    @property
    def notices(self) -> tuple[str, ...]:
        """Warnings about the estimates."""
        return tuple(map(str, self._result.notices))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page, with the Qini curve and the segments' effects.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> adwhy.target("users.csv", variant="mail", metric="visit", field="recency").save("targeting.html")
        """
        self._write_output("page_out", path)

    def _repr_html_(self) -> str:
        return view.render_html(self._result, is_full_page=False)
