"""The options of `check`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from adwhy.core.config import Config, Include, Option
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import Day, define_column_option
from adwhy.data.roles import ColumnRoles
from adwhy.data.text_limits import CopyField, CopyPlatform

DEFAULT_LANGUAGE_MODEL = "openai-community/gpt2"

_define_table_option = partial(Option, metavar="FILE", cli_type=Path, python_type="path or DataFrame")


class CheckConfig(Config):
    catalog: Annotated[Any, _define_table_option("A product feed, or a table of triples, to check claims against.")] = (
        None
    )
    day: Annotated[
        Day,
        Option(
            "The day on which sale prices apply; by default, today.", "DAY", cli_type=str, python_type="date or str"
        ),
    ] = None
    platform: Annotated[CopyPlatform | None, Option("Whose limits apply, where the files do not show it.")] = None
    copy_field: Annotated[CopyField | None, Option("Which limit applies, where the headers do not show it.")] = None
    reviews: Annotated[Any, _define_table_option("Your customers' reviews, to check quotations against.")] = None
    sponsored_examples: Annotated[
        Any, _define_table_option("Posts with a `label` of 1 if paid, to learn from instead of disclosure tags.")
    ] = None
    machine_examples: Annotated[
        Any, _define_table_option("Passages with a `label` of 1 if machine-written, to learn from.")
    ] = None
    machine_text: Annotated[
        bool, Option("Rate how machine-written long English texts sound, with a language model.")
    ] = False
    language_model: Annotated[
        str | None, Option(f"The language model for that; by default, {DEFAULT_LANGUAGE_MODEL}.", "NAME")
    ] = None
    product: Annotated[str | None, define_column_option("The ID, title or landing page of the ad's product.")] = None
    author: Annotated[str | None, define_column_option("The creator of a post.")] = None
    brand: Annotated[str | None, define_column_option("The brand that a post names; else its first @mention.")] = None
    roles: Annotated[ColumnRoles, Include("text", "image", "date", "ad", "spend")] = ColumnRoles()
    hyperparameters: Annotated[ModelConfig, Include("media_encoder")] = ModelConfig()

    def get_language_model(self) -> str | None:
        """Naming a model turns its check on."""
        return self.language_model or (DEFAULT_LANGUAGE_MODEL if self.machine_text else None)
