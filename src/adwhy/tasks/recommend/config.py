"""The options of `recommend`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from adwhy.core.config import Config, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns, Seed
from adwhy.data.event_log import EventColumns

MethodName = Literal["popularity", "transitions", "ranker", "sine"]

_FIT_PANEL = "Model"


class CatalogConfig(Config):
    catalog: Annotated[
        Any,
        Option(
            "A table of the items on offer. No other is recommended, and new ones are placed by their text.",
            "FILE",
            cli_type=Path,
            python_type="path or DataFrame",
        ),
    ] = None
    text: Annotated[
        Columns, Option("A column that describes the items, in the catalog or else in the log.", "COL")
    ] = ()


class FitConfig(Config):
    method: Annotated[
        Literal["auto", "all", MethodName],
        Option(
            "auto uses the backtest's winner among popularity, transitions and ranker; all adds sine.", panel=_FIT_PANEL
        ),
    ] = "auto"
    interests: Annotated[
        int | None,
        Field(ge=2, le=100),
        Option("The number of interests. Chosen from the log unless given.", "N", _FIT_PANEL),
    ] = None
    long_tail: Annotated[
        float | None,
        Field(ge=0, lt=1),
        Option(
            "Measure popularity bias, and lower it for at most this share of NDCG, such as 0.02.", "SHARE", _FIT_PANEL
        ),
    ] = None
    rating: Annotated[str | None, Option("A column of ratings, to predict each user's.", "COL", _FIT_PANEL)] = None
    review: Annotated[Columns, Option("A column of review text, to predict ratings from.", "COL", _FIT_PANEL)] = ()
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_review_has_rating(self) -> Self:
        if self.review and not self.rating:
            raise InputError(Message("recommend.rating_required", name="review"))
        return self


class ListConfig(Config):
    count: Annotated[int, Field(ge=1, le=500), Option("The number of items for each user.", "N")] = 10
    audience: Annotated[
        Any,
        Option(
            "Recommend to these users only. Those without events get what is popular now.",
            "FILE",
            cli_type=Path,
            python_type="path or DataFrame",
        ),
    ] = None
    max_popular_share: Annotated[
        float | None,
        Field(ge=0, le=1),
        Option("The largest share of recommendations that may go to the most popular fifth of the items.", "SHARE"),
    ] = None
    min_rating: Annotated[float | None, Option("Leave out items whose predicted rating is lower.", "RATING")] = None


class RecommendConfig(Config):
    columns: EventColumns = EventColumns()
    lists: ListConfig = ListConfig()
    items: CatalogConfig = CatalogConfig()
    model: Annotated[
        Any,
        Option("Use this saved recommender, and fit nothing.", "MODEL", _FIT_PANEL, cli_type=Path, python_type="path"),
    ] = None
    fit: FitConfig = FitConfig()

    @model_validator(mode="after")
    def _check_options_apply(self) -> Self:
        for name, value in self.fit:
            if self.model is not None and value != getattr(FitConfig(), name):
                raise InputError(Message("recommend.fit_option_with_model", name=name))
        return self
