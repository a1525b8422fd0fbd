"""The options of `links`."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from adwhy.core.config import Config, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import define_column_option
from adwhy.tasks.links.bubbles import LinkMethod


class LinksConfig(Config):
    pages: Annotated[
        Any, Option("A table of each page and its group.", "FILE", cli_type=Path, python_type="path or DataFrame")
    ] = None
    match: Annotated[
        str | None,
        Field(min_length=1),
        Option("Without a table of pages: those whose address contains this form one group.", "TEXT"),
    ] = None
    count: Annotated[int, Field(ge=0, le=1000), Option("The number of links to propose.", "N")] = 10
    steps: Annotated[int, Field(ge=3, le=50), Option("The most clicks in one visit, which caps a radius.", "N")] = 10
    method: Annotated[
        LinkMethod, Option("gradient ranks the pages again after each link; repbublik is the published rule.")
    ] = "gradient"
    source: Annotated[str | None, define_column_option("The page that has the link.")] = None
    target: Annotated[str | None, define_column_option("The page that the link leads to.")] = None
    page: Annotated[str | None, define_column_option("In the table of pages, the page; by default the first.")] = None
    group: Annotated[str | None, define_column_option("In the table of pages, the column with two values.")] = None

    @model_validator(mode="after")
    def _check_single_group_source(self) -> Self:
        if (self.pages is None) == (self.match is None):
            raise InputError(Message("links.groups_required"))
        return self
