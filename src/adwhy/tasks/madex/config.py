"""The options of the search for interactions in one prediction."""

from typing import Annotated, Literal

from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.option_types import ScoredOutcome, Seed

MadexName = Literal["exact", "gradient", "nid"]


class MadexConfig(Config):
    outcome: ScoredOutcome = None
    method: Annotated[MadexName | None, Option("By default exact, if that fits in the queries.", panel="Search")] = None
    queries: Annotated[
        int, Field(ge=4, le=100_000), Option("The maximum number of predictions for one row.", "N", "Search")
    ] = 6000
    seed: Seed = 0
