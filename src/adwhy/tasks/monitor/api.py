"""The result of `adwhy.monitor`."""

import polars as pl

from adwhy.tasks.monitor.records import build_alerts_frame
from adwhy.tasks.monitor.results import Monitoring
from adwhy.tasks.task_result import TaskResult


class Alerts(TaskResult[Monitoring]):
    """`alerts` in order of time, the month's forecasts as `pacing`, and the recurring `states`."""

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each alert, as `--out` writes it.

        Examples
        --------
        >>> adwhy.monitor("daily.csv").to_frame()
        """
        return build_alerts_frame(self._result)
