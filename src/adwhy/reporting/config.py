"""The options of `report`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from adwhy.core.catalogs import LanguageName
from adwhy.core.config import Config, Include, Option
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import Device, Prior, SkipBadMedia
from adwhy.data.appeals import LexiconPath
from adwhy.data.roles import ColumnRoles
from adwhy.tasks.decide.config import DecisionConfig
from adwhy.tasks.monitor.config import MonthlyBudget


class ReportConfig(Config):
    """Each task receives those of these options that its own config has."""

    drafts: Annotated[
        Any, Option("Rank these against the best running ads.", "FILE", cli_type=Path, python_type="path or DataFrame")
    ] = None
    catalog: Annotated[
        Any,
        Option("Check running ads against this product feed.", "FILE", cli_type=Path, python_type="path or DataFrame"),
    ] = None
    orders: Annotated[
        Any,
        Option("Forecast this order log's repeat purchases.", "FILE", cli_type=Path, python_type="path or DataFrame"),
    ] = None
    model: Annotated[
        Any, Option("Use this model instead of fitting one.", "DIR", cli_type=Path, python_type="Model or path")
    ] = None
    prior: Prior = None
    language: Annotated[LanguageName | None, Option("The report's language; by default, that of the headers.")] = None
    title: Annotated[str | None, Option("The heading, such as the client's name.", "TEXT")] = None
    monthly_budget: MonthlyBudget = Field(default_factory=dict)
    lexicon: LexiconPath = None
    decisions: DecisionConfig = DecisionConfig()
    roles: Annotated[
        ColumnRoles,
        Include(
            "text",
            "image",
            "video",
            "field",
            "within",
            "date",
            "ad",
            "account",
            "impressions",
            "clicks",
            "conversions",
            "spend",
        ),
    ] = ColumnRoles()
    hyperparameters: Annotated[ModelConfig, Include("encoder", "media_encoder", "epochs", "seed", "randomised")] = (
        ModelConfig()
    )
    skip_bad_media: SkipBadMedia = False
    device: Device = "cpu"
