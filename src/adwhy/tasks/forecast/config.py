"""The options of `forecast`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from adwhy.core.config import Config, Include, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import EncoderConfig, ModelConfig
from adwhy.core.option_types import Device, SkipBadMedia, parse_names, parse_numbers
from adwhy.data.roles import ColumnRoles
from adwhy.tasks.decide import DecisionConfig

ForecastMethod = Literal["regression", "extended", "network"]
HeadsName = Literal["both", "short", "long"]
WeightingName = Literal["none", "ctr", "impressions"]
InputName = Literal["text", "media", "fields", "totals", "series"]
IntervalEnds = Annotated[tuple[Annotated[int, Field(ge=1, le=3650)], ...], BeforeValidator(parse_numbers)]

HORIZON_DAYS = {"short": 7, "long": 30}
"""By head, the number of days within which a stop counts toward its score."""
_DEFAULT_SHORT_INTERVAL_ENDS, _DEFAULT_LONG_INTERVAL_ENDS = (3, 5, 7, 10), (10, 30, 60, 90, 120)
_MAX_INTERVAL_COUNT = 50

_define_option = partial(Option, panel="Model")
_define_days_option = partial(_define_option, metavar="DAYS", cli_type=str, python_type="list of int")


class SurvivalConfig(Config):
    """The hyperparameters of the survival model."""

    method: Annotated[
        Literal["auto", ForecastMethod], _define_option("The model of stops. By default, the backtest chooses it.")
    ] = "auto"
    short: Annotated[IntervalEnds, _define_days_option("The last day of each short-term interval: 3,5,7,10.")] = (
        _DEFAULT_SHORT_INTERVAL_ENDS
    )
    long: Annotated[IntervalEnds, _define_days_option("The last day of each long-term interval: 10,30,60,90,120.")] = (
        _DEFAULT_LONG_INTERVAL_ENDS
    )
    heads: Annotated[HeadsName, _define_option("Train both heads, or one alone.")] = "both"
    weighting: Annotated[WeightingName, _define_option("Weight ads by this metric.")] = "none"
    without: Annotated[
        tuple[InputName, ...],
        BeforeValidator(parse_names),
        _define_option("Leave out text, media, fields, totals or series.", "INPUT"),
    ] = ()
    hyperparameters: Annotated[
        ModelConfig, Include("encoder", "media_encoder", "frames", "perturb", "epsilon", "epochs", "seed")
    ] = ModelConfig(encoders=EncoderConfig(encoder="bilstm"))

    @property
    def intervals(self) -> dict[str, tuple[int, ...]]:
        """The interval ends by head, the short-term one first."""
        return {name: getattr(self, name) for name in HORIZON_DAYS if self.heads in (name, "both")}

    @property
    def has_network_options(self) -> bool:
        """Whether an option that only the network reads differs from its default."""
        default, hyperparameters = SurvivalConfig(), self.hyperparameters
        training = hyperparameters.training.replace(seed=default.hyperparameters.training.seed)
        return (self.heads, self.weighting, vars(hyperparameters.encoders), vars(training)) != (
            default.heads,
            default.weighting,
            vars(default.hyperparameters.encoders),
            vars(default.hyperparameters.training),
        )

    @property
    def horizon_days(self) -> tuple[int, ...]:
        """The numbers of days that a stop probability is given for, in ascending order."""
        return tuple(sorted({*HORIZON_DAYS.values(), *(day for ends in self.intervals.values() for day in ends)}))

    @model_validator(mode="after")
    def _check_increasing_intervals(self) -> Self:
        for name, days in (("short", self.short), ("long", self.long)):
            if not 0 < len(days) <= _MAX_INTERVAL_COUNT or list(days) != sorted(set(days)):
                raise InputError(
                    Message("forecast.invalid_intervals", name=name, days=days, max_count=_MAX_INTERVAL_COUNT)
                )
        return self


class ForecastConfig(Config):
    drafts: Annotated[
        Any, Option("Also forecast these ads, before launch.", "FILE", cli_type=Path, python_type="path or DataFrame")
    ] = None
    decisions: DecisionConfig = DecisionConfig()
    roles: Annotated[
        ColumnRoles,
        Include("text", "image", "video", "field", "date", "ad", "impressions", "clicks", "conversions", "spend"),
    ] = ColumnRoles()
    survival: SurvivalConfig = SurvivalConfig()
    skip_bad_media: SkipBadMedia = False
    device: Device = "cpu"
