"""The options of `trends`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import DEFAULT_BACKBONE
from adwhy.core.option_types import Day, Seed, define_column_option
from adwhy.data.appeals import LexiconPath
from adwhy.data.roles import ColumnRoles

ContextMethod = Literal["ranker", "pagerank", "cooccurrence"]
AssociationMethod = Literal["counts", "embeddings"]
NO_ENCODER = "none"


class TrendsConfig(Config):
    days: Annotated[
        int | None,
        Field(ge=1, le=182),
        Option("The length of a period; by default 28, 14 or 7, as history allows.", "N"),
    ] = None
    until: Annotated[
        Day, Option("The last day to use; later rows are ignored.", "DAY", cli_type=str, python_type="date or str")
    ] = None
    lexicon: LexiconPath = None
    encoder: Annotated[
        str, Option("The backbone that sorts the texts in which the lexicon finds nothing, or none.", "NAME")
    ] = DEFAULT_BACKBONE
    context_method: Annotated[ContextMethod, Option("How to rank the terms that explain a rising one.")] = "ranker"
    association_method: Annotated[AssociationMethod, Option("How to test for forming associations.")] = "counts"
    embeddings: Annotated[bool, Option("Embed the entities period by period, and forecast their links.")] = True
    seed: Seed = 0
    search_term: Annotated[str | None, define_column_option("What people searched for.")] = None
    source: Annotated[str | None, define_column_option("In a table of events, the entity that acts.")] = None
    relation: Annotated[str | None, define_column_option("In a table of events, the kind of event.")] = None
    target: Annotated[str | None, define_column_option("In a table of events, the entity that is acted on.")] = None
    roles: Annotated[ColumnRoles, Include("text", "field", "date", "ad", "impressions", "clicks", "conversions")] = (
        ColumnRoles()
    )
    requires_texts: bool = False
    """Whether a table without copy or search terms is rejected at once, as in a report."""

    @model_validator(mode="after")
    def _check_event_columns(self) -> Self:
        if any((self.source, self.relation, self.target)) and not (self.source and self.target):
            raise InputError(Message("trends.event_columns_required"))
        return self
