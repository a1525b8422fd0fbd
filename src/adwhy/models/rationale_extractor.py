"""The first stage of ExPred, which extracts the rationale for a text's label. The ensemble then reads only that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from adwhy.core.distributed import NamedArrays
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import Creatives
from adwhy.models.backend import Backend, RationaleSpec, RationaleTagger, TaggerName
from adwhy.models.outputs import Rationale
from adwhy.models.sentence_tagger import SentenceTagger
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.preprocessing.tokenization import split_words

MEMBER_COUNT = 3
"""The number of cross-validation folds, each of which trains one tagger."""


class RationaleConfig(FrozenModel):
    """Everything that is saved of a rationale extractor, except its weights."""

    preprocessor: Preprocessor
    label_count: int
    threshold: float = 0.5
    tagger_name: TaggerName = "word"


@dataclass(frozen=True)
class RationaleExtractor:
    rationale_config: RationaleConfig
    tagger: RationaleTagger

    def extract_rationales(
        self, inputs: pl.DataFrame, backend: Backend, *, write_cache: bool = True
    ) -> list[Rationale]:
        ((column,),), threshold = self.rationale_config.preprocessor.text_inputs, self.rationale_config.threshold
        encoded_rows = self.rationale_config.preprocessor.encode(inputs, backend, write_cache=write_cache)
        probabilities_by_text = self.tagger.predict_probabilities(encoded_rows, np.arange(len(inputs)))
        return [
            Rationale(text, split_words(text), probabilities, threshold)
            for text, probabilities in zip(inputs[column], probabilities_by_text, strict=True)
        ]

    @classmethod
    def load_weights(
        cls, rationale_config: RationaleConfig, config: ModelConfig, weights: NamedArrays, backend: Backend
    ) -> "RationaleExtractor":
        if (tagger_name := rationale_config.tagger_name) == "sentence":
            return cls(rationale_config, SentenceTagger.from_weights(weights))
        spec = RationaleSpec(rationale_config.preprocessor, config, rationale_config.label_count, tagger_name)
        return cls(rationale_config, backend.load_rationale_networks(spec, MEMBER_COUNT, weights))


def replace_texts_with_rationales(inputs: pl.DataFrame, rationales: Sequence[Rationale]) -> pl.DataFrame:
    """Replace the first input, which is the text."""
    return inputs.with_columns(pl.Series(inputs.columns[0], [rationale.join_spans() for rationale in rationales]))


def replace_creative_texts_with_rationales(creatives: Creatives, rationales: Sequence[Rationale]) -> Creatives:
    return replace(
        creatives, rows=replace(creatives.rows, inputs=replace_texts_with_rationales(creatives.rows.inputs, rationales))
    )
