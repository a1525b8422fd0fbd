"""The options of `personalize`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.option_types import Columns, Seed, define_column_option
from adwhy.data.experiment_design import LowerIsBetter, MetricColumn


class PersonalizationConfig(Config):
    subject: Annotated[Columns, define_column_option("The person or segment of each row.")] = ()
    variant: Annotated[Columns, define_column_option("What the subject was given: an offer, or its attributes.")] = ()
    metric: MetricColumn = None
    per: Annotated[str | None, define_column_option("The denominator of a count, such as impressions or spend.")] = None
    field: Annotated[Columns, define_column_option("What was known of the subject or the occasion beforehand.")] = ()
    date: Annotated[str | None, define_column_option("Orders each subject's rows; by default, the file does.")] = None
    lower_is_better: LowerIsBetter = None
    subjects: Annotated[
        Any,
        Option(
            "A row for each subject, whose columns become fields. A table of over 30 columns is screened.",
            "FILE",
            cli_type=list[Path],
            python_type="path, DataFrame or list of these",
        ),
    ] = None
    candidates: Annotated[
        Any,
        Option(
            "The variants to choose from; by default, the 20 that most subjects had.",
            "FILE",
            cli_type=Path,
            python_type="path or DataFrame",
        ),
    ] = None
    explained_count: Annotated[int, Field(ge=0), Option("How many subjects get Shapley values.", "N")] = 50
    seed: Seed = 0
