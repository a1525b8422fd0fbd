"""A game that estimates the scores of shortened texts without encoding them.

Deleting words has two effects. The direct one is computed exactly: every scorer reads the shortened text, with the
remaining words' states unchanged. The change of those states is estimated from one forward and one backward pass.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.data.input_rows import InputRows
from adwhy.explain.context_effects import CellRemovals, estimate_context_effects, has_bert_layers
from adwhy.explain.game import Query
from adwhy.explain.gradients import require_gradient_backend
from adwhy.explain.model_game import ModelGame
from adwhy.explain.state_gradients import compute_state_gradients
from adwhy.explain.window_shifts import estimate_window_shift_effects
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.tokenization import Word, delete_spans, split_words
from adwhy.stats.arrays import Floats, Ints, concatenate_ranges

_CHUNK_WORD_COUNT, _VARIANT_CHUNK_WORD_COUNT = 4096, 65_536


def supports_one_pass(model: FittedModel) -> bool:
    """A model without a frozen backbone has no states to reuse, and a rationale extractor has no gradient."""
    preprocessor = model.metadata.preprocessor
    is_differentiable = not (preprocessor.is_fine_tuned or model.rationale_extractor)
    return is_differentiable and preprocessor.backbone is not None and has_bert_layers(preprocessor.backbone)


class _Removal(NamedTuple):
    """A run of words in one cell."""

    row_index: int
    cell_index: int
    """The index of its column among the text columns."""
    start: int
    stop: int


class OnePassGame:
    """Estimates a query that masks adjacent words of one cell. `exact_game` scores every other query."""

    def __init__(self, exact_game: ModelGame, model: FittedModel, rows: InputRows, outcome: Outcome) -> None:
        self._exact_game, self._model, self._rows, self._outcome = exact_game, model, rows, outcome
        self._preprocessor = model.metadata.preprocessor
        self._columns = [column for columns in self._preprocessor.text_inputs for column in columns]
        self.parts = exact_game.parts
        word_counts = (Counter(part.column for part in parts if part.is_word) for parts in self.parts)
        self._cell_starts = [[0, *accumulate(counts[column] for column in self._columns)] for counts in word_counts]

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        removals = list(map(self._parse_query, queries))
        exact_indices = [index for index, removal in enumerate(removals) if removal is None]
        scores = np.zeros(len(queries))
        scores[exact_indices] = self._exact_game.score_masked([queries[index] for index in exact_indices])
        removals_by_row: dict[int, dict[int, _Removal]] = defaultdict(dict)
        for query_index, removal in enumerate(removals):
            if removal:
                removals_by_row[removal.row_index][query_index] = removal
        row_indices = np.array(list(removals_by_row), dtype=int)
        word_counts = [self._cell_starts[index][-1] for index in row_indices]
        with progress.track_progress(Message("explain.progress"), len(row_indices)) as advance:
            for chunk in _split_by_total(word_counts, _CHUNK_WORD_COUNT):
                chunk_removals = {
                    query_index: removal._replace(row_index=chunk_index)
                    for chunk_index, row_index in enumerate(row_indices[chunk].tolist())
                    for query_index, removal in removals_by_row[row_index].items()
                }
                scores[list(chunk_removals)] = self._estimate_scores(row_indices[chunk], list(chunk_removals.values()))
                advance(len(row_indices[chunk]))
        return scores

    def _parse_query(self, query: Query) -> _Removal | None:
        indices, starts = sorted(query.masked_indices), self._cell_starts[query.row_index]
        if indices and indices[-1] - indices[0] == len(indices) - 1:
            for cell_index, (start, stop) in enumerate(pairwise(starts)):
                if start <= indices[0] and indices[-1] < stop:
                    return _Removal(query.row_index, cell_index, indices[0] - start, indices[-1] + 1 - start)
        return None

    def _estimate_scores(self, row_indices: Ints, removals: Sequence[_Removal]) -> Floats:
        """The `row_index` of each removal indexes `row_indices`."""
        model, rows = self._model, self._rows.take(row_indices)
        encoded_rows = self._preprocessor.encode(rows.inputs, model.backend, write_cache=False)
        words_by_text = list(map(split_words, encoded_rows.texts))
        sources = np.array([removal.row_index for removal in removals])
        context_effects = self._estimate_context_effects(rows, encoded_rows, words_by_text, removals)
        outputs = []
        for chunk in _split_by_total(encoded_rows.word_counts[sources], _VARIANT_CHUNK_WORD_COUNT):
            variants = self._build_variants(encoded_rows, words_by_text, removals[chunk])
            outputs.append(model.ensemble.predict_outputs(variants, np.arange(len(variants))).outputs)
        output = np.vstack([chunk_outputs[self._outcome.name] for chunk_outputs in outputs])
        scores = self._outcome.compute_scores(rows.take(sources), output, self._exact_game.output[row_indices[sources]])
        return scores - context_effects

    def _build_variants(
        self, rows: EncodedRows, words_by_text: Sequence[list[Word]], removals: Sequence[_Removal]
    ) -> EncodedRows:
        """Return one row for each removal. Its shortened text is appended to the texts of `rows`."""
        sources, cell_indices, starts, stops = np.array(removals).T
        cell_texts, variant_indices = rows.get_text_indices(sources), np.arange(len(removals))
        source_texts = cell_texts[variant_indices, cell_indices]
        cell_texts[variant_indices, cell_indices] = len(rows.texts) + variant_indices
        texts, joined_pairs = list(rows.texts), []
        for text_index, (_, _, start, stop) in zip(source_texts.tolist(), removals, strict=True):
            words = words_by_text[text_index]
            texts.append(delete_spans(texts[text_index], [(words[start].start, words[stop - 1].end)]))
            joined_pairs.append([words[start - 1], *words[stop : stop + 1]])

        offsets, lengths = rows.text_offsets[source_texts], rows.text_lengths[source_texts]
        has_previous_word = (starts > 0) & (starts < lengths)
        starts, stops = np.minimum(starts, lengths), np.minimum(stops, lengths)  # A long text may be truncated.
        kept_indices = concatenate_ranges(
            np.column_stack([offsets, offsets + stops]).ravel(), np.column_stack([starts, lengths - stops]).ravel()
        )
        word_indices = np.concatenate([np.arange(len(rows.word_feature_ids)), kept_indices])
        text_lengths = np.concatenate([rows.text_lengths, lengths - (stops - starts)])
        text_offsets = np.cumsum(text_lengths) - text_lengths
        # The word before a removal has the only feature that changes: its pair with the next word.
        feature_ids = rows.word_feature_ids[word_indices]
        pair_offsets = np.cumsum([0, *map(len, joined_pairs)])[:-1]
        previous_indices = text_offsets[len(rows.texts) :] + starts - 1
        joined_ids = self._preprocessor.lexicon.encode(joined_pairs)[pair_offsets]
        feature_ids[previous_indices[has_previous_word]] = joined_ids[has_previous_word]
        column_counts = [indices.shape[1] for indices in rows.text_indices]
        return replace(
            rows,
            text_indices=tuple(np.split(cell_texts, np.cumsum(column_counts)[:-1], axis=1)),
            text_lengths=text_lengths,
            text_offsets=text_offsets,
            word_feature_ids=feature_ids,
            state_indices=word_indices,
            category_ids=rows.category_ids[sources],
            numeric_features=rows.numeric_features[sources],
            media=tuple((files, file_indices[sources]) for files, file_indices in rows.media),
            texts=texts,
        )

    def _estimate_context_effects(
        self,
        rows: InputRows,
        encoded_rows: EncodedRows,
        words_by_text: Sequence[list[Word]],
        removals: Sequence[_Removal],
    ) -> Floats:
        cell_texts, lengths = encoded_rows.get_text_indices(np.arange(len(rows))), encoded_rows.text_lengths
        gradients_by_column: list[list[Floats]] = []
        input_gradients = compute_state_gradients(self._model, self._outcome, rows, encoded_rows)
        for gradients, text_indices in zip(input_gradients, encoded_rows.text_indices, strict=True):
            cell_gradients, column_count = (
                np.split(gradients, np.cumsum(lengths[text_indices])[:-1]),
                text_indices.shape[1],
            )
            gradients_by_column += [cell_gradients[index::column_count] for index in range(column_count)]

        indices_by_cell = defaultdict(list)
        for index, removal in enumerate(removals):
            indices_by_cell[removal.row_index, removal.cell_index].append(index)
        cells = []
        for (row_index, cell_index), indices in indices_by_cell.items():
            words, gradients = (
                words_by_text[cell_texts[row_index, cell_index]],
                gradients_by_column[cell_index][row_index],
            )
            ranges = np.array([(removals[index].start, removals[index].stop) for index in indices])
            cells.append(CellRemovals(words[: len(gradients)], gradients, ranges, len(words) > len(gradients)))
        source, effects = self._preprocessor.backbone, np.zeros(len(removals))
        assert source is not None
        backend = require_gradient_backend(self._model.backend)
        runtime = backend.load_context_effect_runtime(source, self._preprocessor.layer_groups, len(self._rows))
        encoder = self._model.backend.load_text_encoder(source, self._preprocessor.layer_groups)
        cell_effects = estimate_context_effects(runtime, source, cells) + estimate_window_shift_effects(encoder, cells)
        effects[np.concatenate([*indices_by_cell.values()])] = cell_effects
        return effects


def _split_by_total(sizes: Sequence[int] | Ints, chunk_total: int) -> Iterator[slice]:
    """Yield consecutive nonempty slices whose `sizes` sum to about `chunk_total`."""
    _, starts, counts = np.unique(np.cumsum(sizes) // chunk_total, return_index=True, return_counts=True)
    return map(slice, starts.tolist(), (starts + counts).tolist())
