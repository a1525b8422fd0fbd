"""The options of `audit`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from adwhy.core.config import Config, Include, Option
from adwhy.core.option_types import ScoredOutcome, SkipBadMedia, define_column_option, parse_names, parse_sequence
from adwhy.explain.config import AttributionConfig, MethodName


class AuditConfig(Config):
    rationale: Annotated[
        str | None, define_column_option("What people marked in the first text: a quote, or [start, end] offsets.")
    ] = None
    method: Annotated[
        tuple[MethodName, ...],
        BeforeValidator(parse_names),
        Option("An attribution method to test; by default all but one-pass, lime and shapley.", "NAME"),
    ] = ()
    against: Annotated[
        tuple[Any, ...],
        BeforeValidator(parse_sequence),
        Option("The same fit with another seed.", "MODEL", cli_type=list[Path], python_type="Model or list of Model"),
    ] = ()
    rows: Annotated[int, Field(ge=1), Option("The number of rows to sample.", "N")] = 100
    attribution: Annotated[AttributionConfig, Include("word_budget", "seed")] = AttributionConfig(phrases=False)
    outcome: ScoredOutcome = None
    skip_bad_media: SkipBadMedia = False
