"""Read-only, streamed reading of a table or query through a SQLAlchemy URL."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from adwhy.connectors.credentials import Credentials
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.formats.grid import assign_column_names

_BATCH_ROW_COUNT = 20_000
_MAX_CAUSE_LENGTH = 300
_SECRET_PARAMETER_PATTERN = re.compile(r"(?i)pass|pwd|secret|token|key|credential|odbc")
_SELECT_PATTERN = re.compile(r"(?is)(?:\s|\(|--[^\n]*+|/\*.*?\*/)*+(?:select|with)\b")
_READ_ONLY_STATEMENTS = {
    **dict.fromkeys(("postgresql", "redshift", "oracle"), "SET TRANSACTION READ ONLY"),
    **dict.fromkeys(("mysql", "mariadb"), "START TRANSACTION READ ONLY"),
    "sqlite": "PRAGMA query_only = ON",
}
"""Other databases have no such mode. Nothing is ever committed in any."""


def parse_database_url(text: str, credentials: Credentials) -> sa.URL:
    """Parse `text` and register its secrets. An error never quotes it."""
    credentials.register_secret(text)
    try:
        url = sa.make_url(re.sub(r"^postgres(?:ql)?://", "postgresql+psycopg://", text))
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After an unescaped @ or /, the rest of a password would be taken for the host or database, and be shown as such.
    if url is None or (url.host is not None and "@" in f"{url.host}{url.database}"):
        raise InputError(Message("connectors.invalid_database_url"))
    secrets = [values for name, values in url.normalized_query.items() if _SECRET_PARAMETER_PATTERN.search(name)]
    for secret in (url.password, *(value for values in secrets for value in values)):
        credentials.register_secret(secret or "")
    return url


def describe_database(url: sa.URL) -> str:
    """Return the URL without its user, password and parameters."""
    return str(sa.URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))


def iterate_frames(
    url: sa.URL,
    credentials: Credentials,
    *,
    table: str | None,
    query: str | None,
    period: tuple[date | None, date | None],
) -> Iterator[pl.DataFrame]:
    """Yield the rows of `table` or `query` in batches. `period` has the first and last day, each None for no limit."""
    if query is not None and not _SELECT_PATTERN.match(query):
        raise InputError(Message("connectors.query_not_select"))
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():  # SQLite would create it.
        raise InputError(Message("connectors.database_failed", database=describe_database(url), cause="no such file"))
    try:
        with _connect_read_only(url) as connection:
            result = connection.execute(
                _build_statement(connection, table, query, period), execution_options={"stream_results": True}
            )
            row_count = 0
            for rows in result.partitions(_BATCH_ROW_COUNT):
                row_count += len(rows)
                limits.check_size_limit(Message("connectors.query_result"), row_count, limits.MAX_ROW_COUNT, "rows")
                yield _build_frame(rows, list(result.keys()))
        return
    except (sa.exc.NoSuchModuleError, ImportError) as error:
        message = Message("connectors.driver_missing", scheme=url.drivername, cause=str(error))
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 - Drivers raise their own types, whose text may hold the password.
        cause = " ".join(credentials.redact_text(str(getattr(error, "orig", None) or error)).split())
        message = Message(
            "connectors.database_failed", database=describe_database(url), cause=cause[:_MAX_CAUSE_LENGTH]
        )
    raise InputError(message)  # Outside the handler, so that the driver's exception is not its context.


@contextmanager
def _connect_read_only(url: sa.URL) -> Iterator[sa.Connection]:
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.connect() as connection:  # Leaving the block rolls back.
        if statement := _READ_ONLY_STATEMENTS.get(engine.dialect.name):
            connection.exec_driver_sql(statement)
        yield connection


def _build_statement(
    connection: sa.Connection, table: str | None, query: str | None, period: tuple[date | None, date | None]
) -> sa.Executable:
    source: sa.FromClause
    if query is not None:
        # Escaping keeps a colon from starting a bind parameter. The line break ends a trailing comment.
        statement = sa.text(query.rstrip("; \t\r\n").replace(":", r"\:") + "\n")
        if not any(period):
            return statement
        source = statement.columns().subquery("source")
    else:
        schema, _, name = str(table).rpartition(".")
        quoted_schema = ".".join(map(connection.dialect.identifier_preparer.quote, schema.split(".")))
        source = sa.table(name, schema=sa.quoted_name(quoted_schema, quote=False) if schema else None)
    selection: sa.Select[Any] = sa.select(sa.literal_column("*")).select_from(source)
    return selection.where(*_build_period_conditions(connection, selection, period)) if any(period) else selection


def _build_period_conditions(
    connection: sa.Connection, selection: "sa.Select[Any]", period: tuple[date | None, date | None]
) -> list[sa.ColumnElement[bool]]:
    """Filter in the database, by the date column that a sample shows to hold dates or ISO text."""
    if not (rows := connection.execute(selection.limit(100)).mappings().all()):
        return []
    vocabulary, headers = HeaderVocabulary(), list(map(str, rows[0]))
    for header in (
        *vocabulary.find_role_headers("date", headers),
        *vocabulary.find_role_headers("period_start", headers),
    ):
        value = next((row[header] for row in rows if row[header] is not None), None)
        if re.match(r"\d{4}-\d\d-\d\d", str(value)):
            first_day, last_day = period
            end_day = last_day and date.fromordinal(last_day.toordinal() + 1)
            start, end = (str(day) if day and isinstance(value, str) else day for day in (first_day, end_day))
            column: sa.ColumnClause[Any] = sa.column(header)
            return [*([column >= start] if start else []), *([column < end] if end else [])]
    raise InputError(Message("connectors.date_column_required", headers=headers[:30]))


def _build_frame(rows: Sequence[Sequence[Any]], headers: list[str]) -> pl.DataFrame:
    """Return cells as text, as in a CSV file, so that all batches have one schema and long IDs keep every digit."""
    columns = (_convert_to_text(values).alias(str(index)) for index, values in enumerate(zip(*rows, strict=True)))
    return assign_column_names(pl.DataFrame(list(columns)), headers)


def _convert_to_text(values: Sequence[Any]) -> pl.Series:
    value_types = set(map(type, values)) - {type(None)}
    if value_types in ({str}, {date}):
        return pl.Series(values).cast(pl.String)
    format_value = str if value_types == {int} else _format_value
    return pl.Series([None if value is None else format_value(value) for value in values], dtype=pl.String)


def _format_value(value: object) -> str | None:
    if isinstance(value, float | Decimal):
        text = format(value, "f") if isinstance(value, Decimal) else repr(value)
        # 12.000 would be ambiguous in a column of counts.
        return None if value != value else text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if isinstance(value, bytes | memoryview) else str(value)
