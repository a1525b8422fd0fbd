"""`adwhy.add` and its options."""

import os
from datetime import date
from pathlib import Path
from typing import Annotated

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.core.option_types import Day
from adwhy.data.roles import ColumnRoles
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.readers.stores.writing import add_exports
from adwhy.tasks.add.results import AddSummary


class AddConfig(Config):
    store: Annotated[Path | None, Option("The store's directory, which is created if it is new.", "DIR")] = None
    exported_on: Annotated[
        Day, Option("The day of the download; by default, the day after each file's last.", "DAY", cli_type=str)
    ] = None
    roles: Annotated[
        ColumnRoles, Include("text", "image", "video", "date", "ad", "impressions", "clicks", "conversions", "spend")
    ] = ColumnRoles()
    reading: Annotated[ReaderConfig, Include("column", "mapping", "encoding", "day_order", "decimal", "sheet")] = (
        ReaderConfig()
    )


def add_sources(sources: Sources, config: AddConfig) -> AddSummary:
    if config.store is None:
        raise InputError(Message("core.missing_option", name="store"))
    additions = add_exports(config.store, sources, config.reading, config.roles, config.exported_on)
    for addition in additions:
        for notice in addition.notices:
            log_warning(notice)
    return AddSummary(config.store, tuple(additions))


def add(
    data: Sources, *, store: str | os.PathLike[str], exported_on: str | date | None = None, **options: object
) -> AddSummary:
    """Add exports to a store, which keeps every version of each day and can be read wherever a file can.

    Parameters
    ----------
    data : path, DataFrame or list of these
        One or more exports. Either all are added, or none.
    store : path
        The store's directory, which is created if it is new.
    exported_on : str or date, optional
        The day of the download; by default, the day after each file's last. The later download of a day counts.
    **options
        How to read the files, as for `adwhy.inspect`. The store remembers the columns' roles.

    Returns
    -------
    AddSummary
        `store`, and in `files` the numbers of rows that each file added and replaced.

    Examples
    --------
    >>> adwhy.decide(adwhy.add("daily.csv", store="shop").store, target_cpa=30)
    """
    return add_sources(data, AddConfig.from_options(store=store, exported_on=exported_on, **options))
