"""A fitted model, its metadata, and chunked inference."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from adwhy.core import distributed, progress
from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.core.results import Backtest
from adwhy.data.input_rows import InputRows, build_input_rows
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.models.backend import Backend
from adwhy.models.distillation import DistilledText
from adwhy.models.ensemble import Ensemble
from adwhy.models.media_validation import validate_media_files
from adwhy.models.outcomes import AnyOutcome, Outcome
from adwhy.models.outputs import ModelOutput
from adwhy.models.rationale_extractor import RationaleConfig, RationaleExtractor, replace_texts_with_rationales
from adwhy.preprocessing.lexicon import Lexicon
from adwhy.preprocessing.media_input import FrameFeaturesByColumn
from adwhy.preprocessing.media_reader import MediaReader
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Ints

_CHUNK_CHARACTER_COUNT = 400_000
_CHARACTERS_PER_ROW = 24
"""Bounds the number of rows in a chunk, however short their texts."""
_CHARACTERS_PER_FRAME = 10
"""An encoded frame takes about as much memory as this many encoded characters."""


class ImpressionCosts(FrozenModel):
    """Spend per impression."""

    account_cost: float
    group_costs: tuple[tuple[tuple[str, ...], float], ...]


class ModelMetadata(FrozenModel):
    """Everything that is saved of a model, except its scorers."""

    roles: ColumnRoles
    config: ModelConfig
    preprocessor: Preprocessor
    numeric_fields: tuple[str, ...]
    outcomes: tuple[AnyOutcome, ...]
    impression_costs: ImpressionCosts | None
    backtest: Backtest
    rationale_config: RationaleConfig | None = None

    @property
    def lexicon(self) -> Lexicon:
        """The lexicon of the whole texts. With a rationale extractor, `preprocessor` has seen only rationales."""
        return (self.rationale_config or self).preprocessor.lexicon


@dataclass(frozen=True)
class FittedModel:
    metadata: ModelMetadata
    ensemble: Ensemble
    backend: Backend
    rationale_extractor: RationaleExtractor | None = None
    training_row_hashes: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """The `hash_rows` of the training creatives."""
    training_cell_hashes: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """Their `hash_identifying_cells`, if the model can be a prior."""
    distilled_text: DistilledText | None = None
    """The text effects, in the form that another model takes as its prior."""
    skip_bad_media: bool = False
    """Whether an unusable media file is treated as missing instead of raising `InputError`."""

    def get_outcome(self, name: str | None) -> Outcome:
        """Return the outcome `name`, or the main outcome for None."""
        outcomes = {outcome.name: outcome for outcome in self.metadata.outcomes}
        if name is not None and name not in outcomes:
            raise InputError(Message("models.outcome_not_predicted", name=name, names=list(outcomes)))
        return outcomes[name or next(iter(outcomes))]

    def rename_text_column(self, column: str | None) -> "FittedModel":
        """Return the model that reads its text from `column`; for None, this model."""
        roles = self.metadata.roles
        if column is None or column in roles.text:
            return self
        if len(roles.text) != 1 or self.rationale_extractor or column in roles.inputs:
            raise InputError(Message("models.text_column_not_renamable", column=column, columns=roles.inputs))
        preprocessor = self.metadata.preprocessor.replace(text_inputs=((column,),))
        # Without the roles of pairs, no other text column stands in for a missing `column`.
        roles = roles.replace(text=(column,), winner=(), loser=())
        metadata = self.metadata.replace(roles=roles, preprocessor=preprocessor)
        return replace(self, metadata=metadata, ensemble=replace(self.ensemble, preprocessor=preprocessor))

    def validate_media(self, table: Table) -> Table:
        """Return the table after `validate_media_files`."""
        if (vision_config := self.metadata.preprocessor.vision_config) is None:
            return table
        reader = MediaReader(vision_config, self.backend)
        return validate_media_files(table, self.metadata.roles, reader, skip_bad_media=self.skip_bad_media)

    def extract_rows(self, table: Table) -> InputRows:
        return build_input_rows(self.validate_media(table), self.metadata.roles, set(self.metadata.numeric_fields))

    def predict_outputs(
        self,
        rows: InputRows,
        *,
        attention: bool = False,
        write_cache: bool = True,
        media: FrameFeaturesByColumn | None = None,
    ) -> ModelOutput:
        """Encode and score in chunks, so that memory does not grow with the table.

        `media` replaces the files that the rows name.
        """

        def predict_chunk(chunk: Ints) -> ModelOutput:
            chunk_media = media and {column: [files[index] for index in chunk] for column, files in media.items()}
            inputs, rationales = rows.inputs[chunk], []
            if self.rationale_extractor:
                rationales = self.rationale_extractor.extract_rationales(inputs, self.backend, write_cache=write_cache)
                inputs = replace_texts_with_rationales(inputs, rationales)
            encoded_rows = self.metadata.preprocessor.encode(
                inputs, self.backend, write_cache=write_cache, media=chunk_media
            )
            output = self.ensemble.predict_outputs(encoded_rows, np.arange(len(chunk)), attention=attention)
            return replace(output, rationales=rationales)

        chunks = self._split_rows(rows)
        results: Iterable[ModelOutput]
        if attention or self.rationale_extractor:  # Distributed processes can exchange only arrays.
            results = map(predict_chunk, chunks)
        else:
            scores_by_chunk = distributed.map_distributed(lambda chunk: predict_chunk(chunk).outputs, chunks)
            results = (ModelOutput(scores, []) for scores in scores_by_chunk)
        chunk_outputs = []
        with progress.track_progress(Message("models.progress_scoring"), len(rows)) as advance:
            for chunk, output in zip(chunks, results, strict=True):
                chunk_outputs.append(output)
                advance(len(chunk))
        return ModelOutput.concatenate(chunk_outputs)

    def _split_rows(self, rows: InputRows) -> list[Ints]:
        """Return consecutive chunks of row indices that need about equal memory."""
        frame_count = sum(media_input.frame_count for media_input in self.metadata.preprocessor.media_inputs)
        row_sizes = np.full(len(rows), _CHARACTERS_PER_ROW + _CHARACTERS_PER_FRAME * frame_count)
        for column in self.metadata.roles.text:
            row_sizes += rows.inputs[column].str.len_chars().to_numpy()
        chunk_ids = np.cumsum(row_sizes) // _CHUNK_CHARACTER_COUNT
        return np.split(np.arange(len(rows)), np.flatnonzero(np.diff(chunk_ids)) + 1)
