"""Decide whether a model uses a feature-interaction model (mixer) for its fields."""

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import MixerName, ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName

DEFAULT_MIXER: MixerName = "dcn"
LARGE_LOG_ROW_COUNT = 50_000


def is_impression_log(roles: ColumnRoles, config: ModelConfig) -> bool:
    """Return whether a label is learned from fields alone, as in a log of impressions."""
    return bool(roles.label) and roles.inputs == roles.field and config.architecture.wiring == "default"


def resolve_mixer(config: ModelConfig, roles: ColumnRoles, table_name: SourceName, row_count: int) -> ModelConfig:
    """Crosses need a mixer. So does a long log, since most of its rows could not be support vectors."""
    architecture = config.architecture
    is_requested = architecture.mixer or architecture.crosses
    if architecture.crosses_from and not architecture.crosses:
        raise InputError(Message("models.crosses_required"))
    if is_requested and not roles.field:
        raise InputError(Message("models.mixer_without_fields", source=table_name))
    if is_requested and (architecture.wiring != "default" or architecture.hierarchy or roles.subject):
        raise InputError(Message("models.mixer_conflict"))
    is_needed = is_requested or (is_impression_log(roles, config) and row_count >= LARGE_LOG_ROW_COUNT)
    return config.replace(mixer=architecture.mixer or DEFAULT_MIXER) if is_needed else config
