"""Decide whether a model has networks beside its regressions."""

from adwhy.core.model_config import AUTO_ENCODER_NAME, ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import ModelSpec
from adwhy.models.outcomes.within_group import RateOutcome, WithinGroupOutcome
from adwhy.models.scorers.field_hazards import MAX_KERNEL_CATEGORY_COUNT

MIN_INTERACTION_CREATIVE_COUNT = 5000
"""With fewer creatives, the networks find no interaction of fields that the sparse terms miss."""
_MIN_DURATION_NETWORK_ROW_COUNT = 20_000
"""With more rows, the Gaussian process's fixed number of inducing points can limit its fit."""


def needs_networks(spec: ModelSpec, creative_count: int) -> bool:
    """The regressions are additive in the inputs, so networks are needed where inputs can be seen to interact."""
    preprocessor = spec.preprocessor
    if spec.config.requests_networks or preprocessor.media_inputs or preprocessor.is_sequence:
        return True
    if spec.uses_field_hazards:
        # The Gaussian process is additive in a field's less frequent categories.
        numeric_columns = {encoder.column for encoder in preprocessor.numeric_encoders}
        has_many_categories = any(
            len(encoder.frequencies) > MAX_KERNEL_CATEGORY_COUNT and encoder.column not in numeric_columns
            for encoder in preprocessor.categorical_encoders
        )
        return has_many_categories or creative_count >= _MIN_DURATION_NETWORK_ROW_COUNT
    has_fields = bool(preprocessor.categorical_encoders or preprocessor.numeric_encoders)
    if isinstance(spec.outcomes[0], RateOutcome):
        return has_fields and creative_count >= MIN_INTERACTION_CREATIVE_COUNT
    # A value has no sampling noise, so its interactions show in few rows.
    return not isinstance(spec.outcomes[0], WithinGroupOutcome) or has_fields or len(preprocessor.text_inputs) > 1


def can_omit_backbone(config: ModelConfig, roles: ColumnRoles, creative_count: int) -> bool:
    """Return whether text that is not prose, such as an ad's name, may be read by its words alone.

    Networks need the backbone's states, so this holds only where `needs_networks` cannot.
    """
    is_requested = config.encoders.encoder != AUTO_ENCODER_NAME or config.encoders.quality == "best"
    is_plain_rate = not (roles.target_columns or roles.media or config.requests_networks)
    return is_plain_rate and not is_requested and creative_count < MIN_INTERACTION_CREATIVE_COUNT
