"""The options of `write`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from adwhy.core.config import Config, Option
from adwhy.core.model_config import ModelName
from adwhy.core.option_types import Seed, parse_names
from adwhy.data.text_limits import CopyField, CopyPlatform
from adwhy.tasks.write.wording import Style

_TABLE_TYPES = "path, DataFrame or list of these"


class WriteOptions(Config):
    count: Annotated[int, Field(ge=1, le=20), Option("The number of rewrites of each draft.", "N")] = 3
    style: Annotated[Style, Option("What the rewrites should be. better is for the row's audience.")] = "better"
    words: Annotated[
        int | None, Field(ge=2, le=60), Option("The length in words of a draft whose gaps, ___, are filled.", "N")
    ] = None
    keep: Annotated[
        tuple[Annotated[str, Field(min_length=1)], ...],
        BeforeValidator(parse_names),
        Option("A further phrase that must not change, such as a slogan. Repeatable.", "PHRASE"),
    ] = ()
    platform: Annotated[
        CopyPlatform | None, Option("Whose limits apply. By default, the platform that exported the file.")
    ] = None
    field: Annotated[CopyField | None, Option("Which of the platform's limits applies. By default, by the header.")] = (
        None
    )
    seed: Seed = 0


class GeneratorOptions(Config):
    generator: Annotated[
        str | None, Option("Send the drafts to this OpenAI-compatible server, such as your own Ollama.", "URL")
    ] = None
    language_model: Annotated[
        ModelName | None,
        Option(
            "An instruction-tuned model's hub name or directory, or its name on the server. none downloads nothing.",
            "NAME",
        ),
    ] = None


class WriteConfig(Config):
    text: str | None = None
    """The column to rewrite, from the option that every task with a model has."""
    options: WriteOptions = WriteOptions()
    generation: GeneratorOptions = GeneratorOptions()
    past: Annotated[
        Any,
        Option(
            "The account's export, for its names and its winning calls to action.",
            "FILE",
            cli_type=list[Path],
            python_type=_TABLE_TYPES,
        ),
    ] = None
    catalog: Annotated[
        Any,
        Option(
            "A product feed that no rewrite may contradict.", "FILE", cli_type=Path, python_type="path or DataFrame"
        ),
    ] = None
