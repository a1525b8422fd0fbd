"""The base class of the tasks that also run on exports that are larger than memory."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adwhy.data.chunked_table import ChunkedTable
from adwhy.data.roles import ColumnRoles
from adwhy.readers import limits
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, estimate_total_memory
from adwhy.tasks.base import ConfigT, ResultT, Task, TaskContext

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel


class ChunkedTask(Task[ConfigT, ResultT]):
    def run_on_sources(
        self, sources: Sources, config: ConfigT, reader_config: ReaderConfig, model: "FittedModel | None" = None
    ) -> ResultT:
        if estimate_total_memory(sources) > limits.MAX_WHOLE_BYTE_COUNT:
            from adwhy.readers.chunked.reader import read_chunked_table

            roles = getattr(config, "roles", ColumnRoles())
            if table := read_chunked_table(sources, roles, reader_config, self.list_grouping_columns(config)):
                return self.run_on_chunks(table, config, reader_config)
        return self.run_on_table(
            TaskContext(self.read_sources(sources, config, reader_config, model), reader_config, model), config
        )

    def list_grouping_columns(self, config: ConfigT) -> Sequence[str]:
        """Return the columns without a role whose values the task needs."""
        return ()

    def run_on_table(self, context: TaskContext, config: ConfigT) -> ResultT:
        """Run as a command or function, not in a report, on a table that was read whole."""
        return self.run_checked(context, config)

    @abstractmethod
    def run_on_chunks(self, table: ChunkedTable, config: ConfigT, reader_config: ReaderConfig) -> ResultT:
        """Return what `run_on_table` returns for the same rows. The table's notices have not been logged."""
