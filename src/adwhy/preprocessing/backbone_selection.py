"""Choose the text backbone by the quality option and by the language and size of the texts."""

import polars as pl

from adwhy.core.model_config import (
    AUTO_ENCODER_NAME,
    DEFAULT_BACKBONE,
    ENGLISH_BACKBONE,
    ENGLISH_SENTENCE_BACKBONE,
    LARGE_MULTILINGUAL_BACKBONE,
    MULTILINGUAL_SENTENCE_BACKBONE,
    ModelConfig,
)
from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.encoders import LayerGroups, resolve_backbone_name

_MIN_VOCABULARY_SIZE = 2000
"""With fewer distinct words, as in small accounts and templated copy, a larger backbone is not reliably better."""
_MAX_WORD_COUNT = 400_000
"""The English backbone encodes this many words in about ten minutes on two cores."""
_MIN_ROWS_PER_LABEL = 500
"""With fewer, a sentence encoder, whose neighbors already share a label, beats the larger masked language model."""
_MAX_SAMPLE_SIZE = 20_000
_ENGLISH_FUNCTION_WORDS = (
    *("the", "and", "to", "of", "with", "for", "from", "this", "that", "it", "at", "are"),
    *("you", "your", "our", "what", "how", "get", "now"),
)
_MIN_FUNCTION_WORD_FRACTION, _MAX_NON_ASCII_WORD_FRACTION = 0.06, 0.02
_ENGLISH_LAYER_GROUPS = ((10, 11, 12), (13, 14))
"""The middle of its 24 layers. Later ones are not run, which nearly halves the time."""
_BEST_ENGLISH_LAYER_GROUPS = (tuple(range(11, 16)), tuple(range(16, 21)))
_LABEL_ENGLISH_LAYER_GROUPS = ((12, 13, 14), (15, 16, 17))


def choose_layer_groups(backbone_name: str, config: ModelConfig, roles: ColumnRoles) -> LayerGroups | None:
    """Return None for the default groups, which suit a backbone of any depth."""
    if backbone_name != ENGLISH_BACKBONE or config.encoders.fine_tune:
        return None
    if config.encoders.quality != "best":
        return _ENGLISH_LAYER_GROUPS
    return _LABEL_ENGLISH_LAYER_GROUPS if roles.label else _BEST_ENGLISH_LAYER_GROUPS


def choose_backbone_name(
    config: ModelConfig, roles: ColumnRoles, inputs: pl.DataFrame, label_count: int = 0
) -> str | None:
    """Return None for an encoder that is trained from scratch. `label_count` is the number of distinct labels."""
    quality = config.encoders.quality
    if config.encoders.encoder != AUTO_ENCODER_NAME or quality == "fast" or not roles.text:
        return resolve_backbone_name(config)
    if quality == "balanced" and (roles.label or config.encoders.fine_tune):
        return DEFAULT_BACKBONE
    texts = pl.concat([inputs[column] for column in roles.text]).unique(maintain_order=True)
    stride = len(texts) // _MAX_SAMPLE_SIZE + 1
    words = texts.gather_every(stride).str.to_lowercase().str.extract_all(r"\p{L}+").explode().drop_nulls()
    if quality == "best":
        if not _is_english(words):
            return MULTILINGUAL_SENTENCE_BACKBONE if roles.label else LARGE_MULTILINGUAL_BACKBONE
        return ENGLISH_SENTENCE_BACKBONE if len(inputs) < _MIN_ROWS_PER_LABEL * label_count else ENGLISH_BACKBONE
    is_large_enough, is_affordable = words.n_unique() >= _MIN_VOCABULARY_SIZE, stride * len(words) <= _MAX_WORD_COUNT
    return ENGLISH_BACKBONE if is_large_enough and is_affordable and _is_english(words) else DEFAULT_BACKBONE


def _is_english(words: pl.Series) -> bool:
    """`words` are lowercase. A mixture with another language does not count."""
    function_word_count = words.is_in(_ENGLISH_FUNCTION_WORDS).sum()
    non_ascii_count = words.str.contains(r"[^a-z]").sum()
    return function_word_count > _MIN_FUNCTION_WORD_FRACTION * len(words) and (
        non_ascii_count <= _MAX_NON_ASCII_WORD_FRACTION * len(words)
    )
