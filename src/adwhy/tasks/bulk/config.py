"""The options of `bulk`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles

PlatformName = Literal["meta", "google", "tiktok"]
_define_table_option = partial(Option, metavar="FILE", cli_type=Path, python_type="path or DataFrame")


class BulkConfig(Config):
    decisions: Annotated[Any, _define_table_option("The rows of `decide`'s table to carry out.")] = None
    drafts: Annotated[Any, _define_table_option("New ads to create paused, each with its copy and ad set.")] = None
    template: Annotated[Any, _define_table_option("The platform's bulk export of the account. TikTok requires it.")] = (
        None
    )
    platform: Annotated[PlatformName | None, Option("The platform, where the files do not show it.")] = None
    roles: Annotated[ColumnRoles, Include("date", "ad", "spend")] = ColumnRoles()

    @model_validator(mode="after")
    def _check_has_changes(self) -> Self:
        if self.decisions is None and self.drafts is None:
            raise InputError(Message("bulk.decisions_or_drafts_required"))
        return self
