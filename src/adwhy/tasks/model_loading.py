"""Resolve an argument that names a model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol

from adwhy.core.config import Config, Option
from adwhy.core.messages import Message, log_warning
from adwhy.core.option_types import DeviceName

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel

PRETRAINED_MODEL_NAME = "pretrained"
PRETRAINED_MODEL_DIRECTORY = Path(__file__).parents[1] / "models" / "pretrained"


class ModelHolder(Protocol):
    """The public `Model`, which tasks cannot import."""

    fitted_model: "FittedModel"


class ModelInputConfig(Config):
    """The options of every task that takes a model."""

    text: Annotated[
        str | None,
        Option("The text column, if it is named otherwise than in training, as for `pretrained`.", "COLUMN"),
    ] = None


def resolve_model(
    model: ModelHolder | str | os.PathLike[str], device: DeviceName, text: str | None = None
) -> "FittedModel":
    """Load a model directory or the shipped model onto `device`, or unwrap a model that is already loaded.

    `text` renames the model's text column. A user's own model in a directory named `pretrained` takes precedence.
    """
    if not isinstance(model, str | os.PathLike):
        return model.fitted_model.rename_text_column(text)
    from adwhy.models.backend import load_backend
    from adwhy.models.model_directory import has_model_files
    from adwhy.models.serialization import load_model

    directory = Path(model)
    if directory == Path(PRETRAINED_MODEL_NAME) and not has_model_files(directory):
        directory = PRETRAINED_MODEL_DIRECTORY
    fitted_model = load_model(directory, load_backend(device))
    if fitted_model.metadata.backtest.is_pretrained:
        log_warning(Message("rendering.pretrained_scope"))
    return fitted_model.rename_text_column(text)
