"""Read files that are each another account, so that equal ad names in two of them are never taken for one ad."""

import os
from dataclasses import replace
from pathlib import Path

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.mapping import apply_mapping, build_vocabulary
from adwhy.readers.merging.concatenate import concatenate_tables
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging

ACCOUNT_FILE_COLUMN = "Account file"


def read_account_files(sources: Sources, explicit_roles: ColumnRoles, reader_config: ReaderConfig) -> Table:
    """Concatenate `sources`, with `ACCOUNT_FILE_COLUMN`: a file's name without suffixes, or a data frame's number."""
    source_list = list(sources) if isinstance(sources, list | tuple) else [sources]
    names = [
        Path(Path(source).name.removesuffix(".gz")).stem if isinstance(source, str | os.PathLike) else str(number)
        for number, source in enumerate(source_list, 1)
    ]
    if len(names) < 2 or len({name.casefold() for name in names}) < len(names) or explicit_roles.account:
        raise InputError(Message("readers.invalid_account_files", names=names))
    tables = [read_table_without_logging(source, explicit_roles, reader_config) for source in source_list]
    tables = [
        replace(table, cells=table.cells.with_columns(pl.lit(name).alias(ACCOUNT_FILE_COLUMN)))
        for table, name in zip(tables, names, strict=True)
    ]
    mapped_config, saved_headers_by_role = apply_mapping(reader_config)
    table = concatenate_tables(tables, build_vocabulary(mapped_config, explicit_roles, saved_headers_by_role))
    joined_sources = {column: source for part in tables for column, source in part.source_by_joined_column.items()}
    account_columns = (ACCOUNT_FILE_COLUMN, *table.list_role_columns("account"))
    return log_notices(
        replace(
            table,
            columns_by_role={**table.columns_by_role, "account": account_columns},
            source_by_joined_column=joined_sources,
            naming=reader_config.naming,
        )
    )
