"""The options of `interactions`."""

from functools import partial
from typing import Annotated, Literal, Self

from pydantic import model_validator

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns, ScoredOutcome, Seed
from adwhy.data.roles import ColumnRoles
from adwhy.explain.config import AverageName

SearchName = Literal["products", "smooth", "nid", "nid-mlp"]

_define_option = partial(Option, panel="Search")


class InteractionsConfig(Config):
    roles: Annotated[
        ColumnRoles,
        Include("text", "field", "within", "date", "ad", "impressions", "clicks", "conversions", "label", "value"),
    ] = ColumnRoles()
    without: Annotated[Columns, _define_option("A column that is not an input.", "COL")] = ()
    outcome: ScoredOutcome = None
    method: Annotated[
        SearchName, _define_option("smooth trains networks; nid is NID with MLP-M, and nid-mlp with the plain MLP.")
    ] = "products"
    average: Annotated[AverageName, _define_option("How NID averages a unit's weights.")] = "min"
    cutoff: Annotated[bool, _define_option("Report which of NID's interactions MLP-cutoff keeps.")] = False
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_nid_options(self) -> Self:
        if not self.method.startswith("nid") and (self.cutoff or self.average != "min"):
            raise InputError(Message("interactions.nid_required"))
        return self
