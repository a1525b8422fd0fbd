"""The correlation of the model's errors on drafts, from the words, files and tags that they share."""

from collections.abc import Sequence

import numpy as np

from adwhy.models.fitted_model import ModelMetadata
from adwhy.preprocessing.tokenization import is_stop_word, normalize_word, split_words
from adwhy.stats.arrays import Floats
from adwhy.tasks.drafts.results import RowCells

_FIRST_TEXT_WEIGHT = 3
"""The first text input is the most visible, so its words have this many times the variance."""
_FEATURES_PER_AD = 10
"""About this many share an ad's variance, so a feature's own variance halves once this many ads have had it."""
_INDEPENDENT_SHARE = 0.1
"""Of real headlines' variance, the words that they share explain nearly all."""


def weigh_draft_features(metadata: ModelMetadata, draft: RowCells, excluded_columns: Sequence[str]) -> dict[str, float]:
    """Return the relative posterior variance of the effect of each of the draft's words, files and tags."""
    roles, frequencies = metadata.roles, metadata.lexicon.document_frequencies
    variances = {
        f"{input_index} {word}": (1 if input_index else _FIRST_TEXT_WEIGHT)
        / (1 + frequencies.get(f"word {word}", 0) / _FEATURES_PER_AD)
        for input_index, columns in enumerate(roles.text_inputs)
        for column in columns
        for word in (normalize_word(word.text) for word in split_words(str(draft[column] or "")))
        if not is_stop_word(word)
    }
    variances |= {f"{column}={draft[column]}": float(_FEATURES_PER_AD) for column in roles.media if draft[column]}
    encoders = {encoder.column: encoder for encoder in metadata.preprocessor.categorical_encoders}
    for column in roles.field:
        if draft[column] and column not in excluded_columns:
            value, encoder = normalize_word(str(draft[column])), encoders.get(column)
            ad_count = encoder.frequencies.get(value, 0) * encoder.row_count if encoder else 0
            variances[f"{column}={value}"] = _FIRST_TEXT_WEIGHT / (1 + ad_count / _FEATURES_PER_AD)
    return variances


def compute_relative_covariance(feature_variances: Sequence[dict[str, float]]) -> Floats:
    """Return shape (drafts, drafts), with a mean diagonal of 1. A draft of unfamiliar features has more variance."""
    index_by_feature = {feature: index for index, feature in enumerate(sorted(set().union(*feature_variances)))}
    loadings = np.zeros((len(feature_variances), len(index_by_feature)))
    for row, variances in zip(loadings, feature_variances, strict=True):
        # Dividing by the feature count keeps length alone from making a draft look uncertain.
        row[[index_by_feature[feature] for feature in variances]] = np.sqrt(
            np.divide([*variances.values()], len(variances))
        )
    shared = loadings @ loadings.T
    return np.asarray(
        (1 - _INDEPENDENT_SHARE) * shared / (shared.diagonal().mean() or 1) + _INDEPENDENT_SHARE * np.eye(len(shared))
    )
