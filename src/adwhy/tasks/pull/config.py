"""The options of `pull`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from adwhy.core.config import Config, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Day

_define_api_option = partial(Option, panel="Meta, Google and TikTok")
_define_sql_option = partial(Option, panel="SQL")
_API_OPTIONS, _SQL_OPTIONS = ("base_url", "api_version", "manager", "reread_days"), ("url", "table", "query")


def _parse_account_id(account: Any) -> Any:
    """Accept act_123, 123-456-7890 and integers."""
    return None if account is None else re.sub(r"^act_|(?<=\d)-(?=\d)", "", str(account).strip())


_AccountId = Annotated[str | None, BeforeValidator(_parse_account_id)]


class PullConfig(Config):
    platform: Annotated[Literal["meta", "google", "tiktok", "sql"], Option("Where to read from.", "PLATFORM")]
    account: Annotated[
        _AccountId, Option("The ad account's ID. With sql, only this account's rows are kept.", "ID")
    ] = None
    store: Annotated[Path | None, Option("The store's directory, which is created if it is new.", "DIR")] = None
    since: Annotated[
        Day,
        Option(
            "The first day. By default, the store's first day, or a year ago; with sql, no limit.", "DAY", cli_type=str
        ),
    ] = None
    until: Annotated[Day, Option("The last day. By default, yesterday; with sql, no limit.", "DAY", cli_type=str)] = (
        None
    )
    token_variable: Annotated[
        str | None,
        Option("The variable that holds the token, or the database URL, in place of the default one.", "NAME"),
    ] = None
    base_url: Annotated[
        str | None, _define_api_option("Send every request here instead of to the platform.", "URL")
    ] = None
    api_version: Annotated[
        str | None, BeforeValidator(str), _define_api_option("Use this version of the API, such as 26.0.", "VERSION")
    ] = None
    manager: Annotated[_AccountId, _define_api_option("The Google manager account that gives access.", "ID")] = None
    reread_days: Annotated[
        Annotated[int, Field(ge=0)] | None,
        _define_api_option("How many days the platform may restate. By default 28, and 30 for Google.", "N"),
    ] = None
    pictures: Annotated[bool, _define_api_option("Download each ad's picture into the store.")] = True
    url: Annotated[
        SecretStr | None,
        _define_sql_option("A database URL; by default, ADWHY_SQL_URL.", "URL", cli_type=str, python_type="str"),
    ] = None
    table: Annotated[str | None, _define_sql_option("The table or view to read, as in ads.daily.", "NAME")] = None
    query: Annotated[str | None, _define_sql_option("The SELECT statement to read.", "SQL")] = None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        is_sql = self.platform == "sql"
        for name in ("store",) if is_sql else ("account", "store"):
            if not getattr(self, name):
                raise InputError(Message("core.missing_option", name=name))
        for name in (*(_API_OPTIONS if is_sql else _SQL_OPTIONS), *(("manager",) * (self.platform != "google"))):
            if getattr(self, name) is not None:
                raise InputError(Message("pull.inapplicable_option", name=name, platform=self.platform))
        if is_sql and (self.table is None) == (self.query is None):
            raise InputError(Message("pull.table_or_query_required"))
        return self

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        """The messages quote no text, which could be a token that was pasted by mistake."""
        for name in () if self.platform == "sql" else ("account", "manager"):
            if not re.fullmatch(r"[0-9]{1,25}", getattr(self, name) or "0"):
                raise InputError(Message("pull.invalid_account", name=name))
        if self.token_variable is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,99}", self.token_variable):
            raise InputError(Message("pull.invalid_token_variable"))
        if not re.fullmatch(r"v?[0-9]+(\.[0-9]+)?", self.api_version or "0"):
            raise InputError(Message("pull.invalid_api_version"))
        if self.since and self.until and self.since > self.until:
            raise InputError(Message("pull.empty_period", first_day=self.since, last_day=self.until))
        return self
