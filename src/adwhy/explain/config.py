"""The options of attribution methods."""

from typing import Annotated, Literal

from pydantic import Field

from adwhy.core.config import Config, Option
from adwhy.core.option_types import Seed

MethodName = Literal["removal", "one-pass", "attention", "gradient", "integrated-gradients", "lime", "shapley"]
AverageName = Literal["min", "harmonic", "geometric", "mean", "rms", "max"]
"""How NID averages the first-layer weights of an interaction's features."""


class AttributionConfig(Config):
    phrases: Annotated[bool, Option("Treat a phrase such as free shipping as one part.")] = True
    word_budget: Annotated[
        int,
        Field(ge=1000),
        Option("The maximum number of words encoded to explain one row; past it, passages are explained.", "N"),
    ] = 1_000_000
    """Masking a part means encoding the whole row again."""
    seed: Seed = 0
