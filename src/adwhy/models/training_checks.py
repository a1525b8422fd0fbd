"""Resolve and validate training options before any work."""

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import DEFAULT_RECURRENT_SIZE, SCRATCH_ENCODER_NAMES, ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName


def resolve_default_pooling(config: ModelConfig, roles: ColumnRoles) -> ModelConfig:
    """Default to paired pooling for a label of two texts, which often depends on how they match."""
    is_default = not (config.architecture.model_fields_set & {"pooling", "wiring"} or config.training.is_aligned)
    return config.replace(pooling="paired") if is_default and roles.label and len(roles.text_inputs) == 2 else config


def check_training_options(
    config: ModelConfig, roles: ColumnRoles, table_name: SourceName, *, has_unlabeled_rows: bool = False
) -> None:
    """Raise `InputError` for training options that conflict with each other or with the inputs."""
    perturb, encoders, architecture = config.training.perturb, config.encoders, config.architecture
    target, _, method = perturb.partition("-")  # `method` is empty for "none".
    is_pretrained = encoders.encoder not in SCRATCH_ENCODER_NAMES
    # A video's frames have attention, and so have the inputs of a model with media or a published wiring.
    has_other_attention = roles.video or ((roles.image or architecture.wiring != "default") and len(roles.inputs) > 1)
    needs_text = target == "word" or encoders.fine_tune or (target == "attention" and not has_other_attention)

    if config.training.epsilon and not method:
        raise InputError(Message("models.epsilon_without_perturbation"))
    if has_unlabeled_rows and not method.endswith("vat"):
        raise InputError(Message("models.unlabeled_without_vat"))
    if encoders.fine_tune and not is_pretrained:
        raise InputError(Message("models.fine_tune_without_backbone", encoder=encoders.encoder))
    has_default_sizes = architecture.embedding_size == architecture.hidden_size == DEFAULT_RECURRENT_SIZE
    if is_pretrained and (encoders.vectors or not has_default_sizes):
        raise InputError(Message("models.recurrent_option_with_backbone"))
    if encoders.vectors and not roles.text:
        raise InputError(Message("models.word_vectors_without_text", source=table_name))
    if needs_text and not roles.text:
        code = "models.perturbation_without_text" if method else "models.fine_tune_without_text"
        raise InputError(Message(code, source=table_name, perturb=perturb))
    if target == "word" and is_pretrained and not encoders.fine_tune:
        raise InputError(Message("models.perturbation_of_frozen_backbone", perturb=perturb))
    if target == "attention" and not (architecture.uses_attention or has_other_attention):
        raise InputError(
            Message("models.perturbation_without_attention", perturb=perturb, pooling=architecture.pooling)
        )
    if architecture.pooling == "paired" and len(roles.text_inputs) < 2:
        raise InputError(Message("models.paired_pooling_without_pair", source=table_name, count=len(roles.text_inputs)))
    _check_alignment_options(config, roles, table_name)


def _check_alignment_options(config: ModelConfig, roles: ColumnRoles, table_name: SourceName) -> None:
    """The aligned trunk replaces every other trunk and text pooling."""
    if not config.training.is_aligned:
        return
    architecture = config.architecture
    if not roles.text:
        raise InputError(Message("models.perturbation_without_text", source=table_name, perturb="attention-aligned"))
    has_other_trunk = architecture.mixer or architecture.hierarchy or roles.sequences
    if has_other_trunk or architecture.pooling == "paired" or not architecture.uses_attention:
        raise InputError(Message("models.alignment_with_other_architecture"))
