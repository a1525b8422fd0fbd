"""The game of an adwhy model, whose parts are the words, regions, frames and fields of its rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.results import Part
from adwhy.data.input_rows import InputRows
from adwhy.explain.cells import build_field_parts, build_word_parts, mask_cells
from adwhy.explain.game import Query
from adwhy.explain.media_parts import MaskableMedia, load_maskable_media
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.media_files import hash_media_file
from adwhy.preprocessing.media_input import FrameFeaturesByColumn
from adwhy.stats.arrays import Floats, Ints

_CHUNK_QUERY_COUNT = 2048


class ModelGame:
    """Masks a word by deleting it and encoding the text again, since adjacent hidden states also carry the word.

    A masked field is missing, which the model treats as average. For regions and frames, see `media_parts`.
    """

    def __init__(self, model: FittedModel, rows: InputRows, outcome: Outcome) -> None:
        self._model, self._rows, self._outcome = model, rows, outcome
        self._cells = rows.inputs.to_dicts()
        media = model.metadata.preprocessor.read_media(rows.inputs, model.backend)
        self.media = self._load_media(media)
        """The media files of each row, by column."""
        self.parts = list(map(self._build_parts, self._cells, self.media))
        """The parts of each row: the words of each text input, then regions and frames, then fields."""
        model_output = model.predict_outputs(rows, attention=True, media=media)
        self.output = model_output.outputs[outcome.name]
        self.attention = model_output.attention
        """The attention weights of each row; empty without networks."""
        self._rationales = model_output.rationales

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        row_indices = np.array([query.row_index for query in queries], dtype=int)
        scores: Floats = self._outcome.compute_scores(self._rows, self.output, self.output)[row_indices]
        masking_indices = np.flatnonzero([bool(query.masked_indices) for query in queries])
        with progress.track_progress(Message("explain.progress"), len(masking_indices)) as advance:
            for start in range(0, len(masking_indices), _CHUNK_QUERY_COUNT):
                chunk = masking_indices[start : start + _CHUNK_QUERY_COUNT]
                scores[chunk] = self._score_chunk([queries[index] for index in chunk], row_indices[chunk])
                advance(len(chunk))
        return scores

    def compute_part_attention(self, row_index: int) -> list[float | None]:
        """Return each part's attention share. It is None for regions and fields, and for a model without networks."""
        if not (self.attention or self._rationales):
            return [None] * len(self.parts[row_index])
        roles, media_by_column = self._model.metadata.roles, self.media[row_index]
        shares: list[float | None] = self._compute_word_attention(row_index).tolist()
        for column, frame_attention in zip(roles.media, self.attention[row_index].frames, strict=True):
            if column in media_by_column:
                shares += media_by_column[column].compute_part_attention(frame_attention)
        return shares + [None] * len(roles.field)

    def get_rationale_columns(self, row_index: int) -> dict[str, str]:
        """Return the extracted rationale as `predict` gives it, if the model extracts one."""
        return {"reason": self._rationales[row_index].join_spans(" … ")} if self._rationales else {}

    def _load_media(self, media: FrameFeaturesByColumn) -> list[dict[str, MaskableMedia]]:
        """Load each distinct file once, however many rows use it."""
        preprocessor = self._model.metadata.preprocessor
        media_by_row: list[dict[str, MaskableMedia]] = [{} for _ in self._cells]
        if preprocessor.vision_config is None:
            return media_by_row
        load_file = partial(load_maskable_media, preprocessor.vision_config, self._model.backend)
        with progress.track_progress(Message("explain.media_progress"), len(media_by_row) * len(media)) as advance:
            for media_input in preprocessor.media_inputs:
                column, file_by_features = media_input.column, {}
                for cells, row_media, features in zip(self._cells, media_by_row, media[column], strict=True):
                    if features is not None:
                        if features not in file_by_features:
                            path, is_video = cells[column], media_input.is_video
                            file_by_features[features] = load_file(path, hash_media_file(path), is_video=is_video)
                        row_media[column] = file_by_features[features]
                    advance(1)
        return media_by_row

    def _build_parts(self, cells: dict[str, Any], media_by_column: dict[str, MaskableMedia]) -> list[Part]:
        roles = self._model.metadata.roles
        media_parts = [part for column, media in media_by_column.items() for part in media.list_parts(column)]
        return build_word_parts(cells, roles) + media_parts + build_field_parts(cells, roles)

    def _compute_word_attention(self, row_index: int) -> Floats:
        """Return shape (word_count,), from the rationale extractor if there is one. Truncated words get zero."""
        if self._rationales:
            probabilities = self._rationales[row_index].probabilities
            return np.asarray(probabilities / max(probabilities.sum(), 1e-9))
        max_word_count = self._model.metadata.preprocessor.max_word_count
        word_counts = Counter(part.column for part in self.parts[row_index] if part.is_word).values()
        encoded_mask = np.array(
            [max_word_count is None or index < max_word_count for count in word_counts for index in range(count)],
            dtype=bool,
        )
        shares = np.zeros(len(encoded_mask))
        shares[encoded_mask] = self.attention[row_index].words
        return shares

    def _score_chunk(self, queries: Sequence[Query], row_indices: Ints) -> Floats:
        inputs = pl.DataFrame(list(map(self._mask_cells, queries)), schema=self._rows.inputs.schema)
        variants = replace(self._rows.take(row_indices), inputs=inputs)
        outputs = self._model.predict_outputs(variants, write_cache=False, media=self._mask_media(queries)).outputs
        return self._outcome.compute_scores(variants, outputs[self._outcome.name], self.output[row_indices])

    def _mask_cells(self, query: Query) -> dict[str, Any]:
        parts = (self.parts[query.row_index][index] for index in query.masked_indices)
        return mask_cells(self._cells[query.row_index], (part for part in parts if part.is_field or part.is_word))

    def _mask_media(self, queries: Sequence[Query]) -> FrameFeaturesByColumn:
        media = defaultdict(list)
        for (row_index, masked_indices), column in product(queries, self._model.metadata.roles.media):
            part_indices = [index for index, part in enumerate(self.parts[row_index]) if part.column == column]
            file_indices = tuple(index for index, part_index in enumerate(part_indices) if part_index in masked_indices)
            # A file with all of its parts masked is treated as missing.
            is_missing = len(file_indices) == len(part_indices)
            media[column].append(None if is_missing else self.media[row_index][column].mask_parts(file_indices))
        return media
