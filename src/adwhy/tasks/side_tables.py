"""Tables that a task reads beside its main input, such as decisions or a catalog."""

from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging


def read_side_table(source: Sources, reader_config: ReaderConfig) -> Table:
    """Keep every row. Of the main input's reader options, only the encoding applies."""
    config = ReaderConfig().model_copy(
        update={name: getattr(reader_config, name) for name in ("encoding", "file_encodings")}
    )
    return log_notices(read_table_without_logging(source, ColumnRoles(), config, keep_all_rows=True))
