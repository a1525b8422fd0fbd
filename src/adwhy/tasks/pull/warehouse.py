"""The pull of a SQL table or query."""

import polars as pl

from adwhy.connectors.credentials import Credentials
from adwhy.core.errors import InputError, import_extra
from adwhy.core.messages import Message
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers.stores.writing import add_exports
from adwhy.store import AccountStore
from adwhy.tasks.pull.config import PullConfig
from adwhy.tasks.pull.results import PullSummary


def pull_warehouse(config: PullConfig) -> PullSummary:
    """Store the whole result in one transaction, so that a lost connection stores nothing."""
    import_extra("sqlalchemy", "sql")
    from adwhy.connectors import sql

    assert config.store
    credentials = Credentials()
    url = sql.parse_database_url(
        config.url.get_secret_value()
        if config.url
        else credentials.require_secret(config.token_variable or "ADWHY_SQL_URL"),
        credentials,
    )
    database, name = sql.describe_database(url), config.table or "query"
    batches = sql.iterate_frames(
        url, credentials, table=config.table, query=config.query, period=(config.since, config.until)
    )
    frames = [frame for batch in batches if len(frame := _select_account_rows(batch, config.account))]
    if not frames:
        raise InputError(Message("pull.no_rows", platform=database, account=name))
    (addition,) = add_exports(AccountStore.create(config.store), [pl.concat(frames, how="diagonal")], name=name)
    return PullSummary(database, name, config.store, addition.first_day, addition.last_day, addition.row_count)


def _select_account_rows(rows: pl.DataFrame, account: str | None) -> pl.DataFrame:
    """Keep the rows with the ID or name `account`. A table without an account column has one account."""
    if account is None or not (headers := HeaderVocabulary().find_role_headers("account", rows.columns)):
        return rows
    cells = pl.col(headers).str.strip_chars().str.strip_prefix("act_").str.replace_all("-", "")
    return rows.filter(pl.any_horizontal(cells == account.replace("-", "")))
