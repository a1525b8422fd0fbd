"""Read order exports and other logs of user, item and time. No row is merged, and none is taken for a total."""

from collections.abc import Iterable
from dataclasses import replace

from adwhy.core.memory import check_memory
from adwhy.data.event_log import EventColumns, EventLog, load_event_vocabulary, parse_event_log
from adwhy.data.table import Table
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers.config import ReaderConfig
from adwhy.readers.mapping import apply_mapping
from adwhy.readers.merging.concatenate import combine_source_names, concatenate_tables
from adwhy.readers.reader import Sources, estimate_total_memory, log_notices, name_sources, read_sources


class _LogVocabulary(HeaderVocabulary):
    """Finds a log's header row, but gives no column the role that it would have in an ad export."""

    def find_role_headers(self, role: str, headers: Iterable[str]) -> list[str]:
        return []


def read_log_table(sources: Sources, reader_config: ReaderConfig, named_columns: Iterable[str | None] = ()) -> Table:
    """Return all rows in order, and log the notices. `named_columns` help to find a header under title rows."""
    reader_config, _ = apply_mapping(reader_config)
    known_headers = (header for headers in load_event_vocabulary()["headers"].values() for header in headers)
    vocabulary = _LogVocabulary({"event": (*filter(None, named_columns), *known_headers)})
    source_name = combine_source_names(name for _, name in name_sources(sources))
    check_memory(source_name, estimate_total_memory(sources), "readers.memory_exceeded")
    tables, _ = read_sources(sources, reader_config, vocabulary, keep_all_rows=False)
    return log_notices(concatenate_tables(tables, vocabulary))


def index_events(table: Table, columns: EventColumns, *, requires_item: bool = False) -> EventLog:
    """Parse a table from `read_log_table`, and log which rows are skipped."""
    log = parse_event_log(replace(table, notices=()), columns, requires_item=requires_item)
    log_notices(log.table)
    return log


def read_event_log(
    sources: Sources, columns: EventColumns, reader_config: ReaderConfig, *, requires_item: bool = False
) -> EventLog:
    table = read_log_table(sources, reader_config, (columns.user, columns.item, columns.date))
    return index_events(table, columns, requires_item=requires_item)
