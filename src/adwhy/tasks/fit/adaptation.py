"""The step of a fit that adapts the backbone."""

from collections.abc import Sequence

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import SCRATCH_ENCODER_NAMES, AdaptationConfig, ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import Backend
from adwhy.preprocessing.preprocessor import Preprocessor

NO_ADAPTATION = AdaptationConfig()


def check_adaptation(adaptation: AdaptationConfig, config: ModelConfig, roles: ColumnRoles) -> None:
    if not adaptation.adapt:
        if adaptation.model_dump() != NO_ADAPTATION.model_dump():
            raise InputError(Message("fit.adaptation_option_without_adapt"))
    elif not roles.text or config.encoders.encoder in SCRATCH_ENCODER_NAMES:
        raise InputError(Message("fit.adaptation_without_backbone"))


def adapt_preprocessor(
    preprocessor: Preprocessor,
    frames: Sequence[pl.DataFrame | None],
    adaptation: AdaptationConfig,
    config: ModelConfig,
    backend: Backend,
) -> Preprocessor:
    """Return the preprocessor with its backbone adapted to the texts of `frames`."""
    from adwhy.nn.devices import resolve_device
    from adwhy.training.adaptation import adapt_backbone

    assert preprocessor.backbone
    columns = [column for columns in preprocessor.text_inputs for column in columns]
    texts = [text for frame in frames if frame is not None for column in columns for text in frame[column]]
    if preprocessor.lexicon.is_japanese:
        adaptation = adaptation.replace(supersenses=False)
    device = resolve_device(backend.device_name)
    return preprocessor.replace(
        backbone=adapt_backbone(preprocessor.backbone, texts, adaptation, config.training.seed, device)
    )
