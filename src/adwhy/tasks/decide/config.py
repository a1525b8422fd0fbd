"""The options that decisions depend on."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import KeyedAmounts
from adwhy.data.roles import ColumnRoles

_define_target_option = partial(
    Option, metavar="[CAMPAIGN=]N", panel="Actions", python_type="float, or dict from campaign or result type to float"
)


class DecisionConfig(Config):
    """Targets are keyed by campaign or result type. The empty key is the default for all other ads."""

    target_cpa: Annotated[KeyedAmounts, _define_target_option("The maximum cost per conversion.")] = Field(
        default_factory=dict
    )
    target_roas: Annotated[KeyedAmounts, _define_target_option("The minimum revenue per unit of spend.")] = Field(
        default_factory=dict
    )
    budget: Annotated[
        float | None,
        Field(gt=0),
        Option("Next week's total spend; by default, that of the running ads now.", "AMOUNT", "Actions"),
    ] = None
    conversion_lag: Annotated[
        int | None,
        Field(ge=0, le=90),
        Option("The number of recent days whose conversions are incomplete.", "DAYS", "Actions"),
    ] = None

    @model_validator(mode="after")
    def _check_single_target(self) -> Self:
        if self.target_cpa.keys() & self.target_roas.keys():
            raise InputError(Message("decide.both_targets"))
        return self


class DecideConfig(Config):
    decisions: DecisionConfig = DecisionConfig()
    model: Annotated[
        Any, Option("Use this creative model as a prior.", "DIR", "Actions", cli_type=Path, python_type="Model or path")
    ] = None
    roles: Annotated[ColumnRoles, Include("date", "ad", "impressions", "clicks", "conversions", "spend")] = (
        ColumnRoles()
    )
