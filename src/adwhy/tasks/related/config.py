"""The options of `related`."""

from typing import Annotated, Literal

from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.option_types import Seed
from adwhy.data.event_log import EventColumns
from adwhy.tasks.recommend import CatalogConfig

ExpertName = Literal["interaction", "similarity", "information_gain"]


class RelatedConfig(Config):
    columns: EventColumns = EventColumns()
    count: Annotated[int, Field(ge=1, le=20), Option("The number of suggestions for each item.", "N")] = 5
    min_take_rate: Annotated[
        float,
        Field(ge=0, le=1),
        Option("Show an item's suggestions if the next item is this likely to be one.", "SHARE"),
    ] = 0.1
    ablations: Annotated[bool, Option("Also backtest the network without each of its experts.")] = False
    items: CatalogConfig = CatalogConfig()
    seed: Seed = 0
