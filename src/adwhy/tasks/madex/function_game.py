"""Any Python callable as a game. Probabilities become log-odds, since a sigmoid makes any model look interacting."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from scipy.special import logit, logsumexp

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.explain.game import Query
from adwhy.stats.arrays import Bools, Floats
from adwhy.tasks.madex.instances import SegmentedInstance

_MIN_PROBABILITY = 1e-9
_MAX_REPORTED_PART_COUNT = 5


class FunctionGame:
    """A game with one row. Given several labels, the score is the log-odds of `label`, by default the predicted one."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        instance: SegmentedInstance,
        label: int | str | None,
        is_probability: bool | None,
    ) -> None:
        """`is_probability` applies to a single output. If it is None, it is inferred from the first queries."""
        self._function, self._instance, self._is_probability = function, instance, is_probability
        self.parts, self.label = [instance.parts], label
        self._label_names: dict[str, None] = {}
        self._has_labels = False

    def score_masked(self, queries: Sequence[Query]) -> Floats:
        """The first query of the first call must be the unmasked row, which determines the default label."""
        removal_mask = np.zeros((len(queries), len(self._instance.parts)), dtype=bool)
        for mask, query in zip(removal_mask, queries, strict=True):
            mask[list(query.masked_indices)] = True
        batch_outputs = []
        with progress.track_progress(Message("madex.progress"), len(queries)) as advance:
            for batch_mask in np.array_split(removal_mask, ceil(len(queries) / self._instance.batch_size)):
                output = self._function(self._instance.build_masked_batch(batch_mask))
                batch_outputs.append(self._validate_output(output, batch_mask))
                advance(len(batch_mask))
        outputs = np.concatenate(batch_outputs)
        self._has_labels = outputs.shape[1] > 1
        if self._has_labels:
            return self._compute_label_log_odds(outputs)
        return self._transform_scalar_scores(outputs[:, 0], removal_mask)

    def _validate_output(self, output: Any, removal_mask: Bools) -> Floats:
        """Convert the function's output to finite numbers, shape (variant_count, output_count)."""
        if isinstance(output, list) and output and isinstance(_ensure_list(output[0])[0], Mapping):
            output = [self._compute_one_vs_rest_scores(_ensure_list(predictions)) for predictions in output]
        try:
            values = np.asarray(output.detach().float().cpu() if hasattr(output, "detach") else output, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(Message("madex.output_not_numeric")) from error
        if values.ndim not in (1, 2) or len(values) != len(removal_mask) or not values.size:
            raise InputError(Message("madex.invalid_output_shape", shape=str(values.shape), count=len(removal_mask)))
        values = values.reshape(len(removal_mask), -1)
        for mask in removal_mask[~np.isfinite(values).all(axis=1)]:
            parts = (self._instance.parts[index] for index in np.flatnonzero(mask)[:_MAX_REPORTED_PART_COUNT])
            names = [part.column if part.is_field else part.text for part in parts]
            code = "madex.masked_output_not_finite" if names else "madex.unmasked_output_not_finite"
            raise InputError(Message(code, names=names))
        return values

    def _compute_one_vs_rest_scores(self, predictions: Sequence[Mapping[str, Any]]) -> list[float]:
        """Convert a transformers pipeline's predictions to the probabilities of `label` and of all other labels."""
        scores = {prediction["label"]: prediction["score"] for prediction in predictions}
        self._label_names |= dict.fromkeys(scores)
        self.label = max(scores, key=scores.__getitem__) if self.label is None else self.label
        if self.label in scores:
            label_score = scores[self.label]
            rest_score = sum(score for name, score in scores.items() if name != self.label)
            is_distribution = rest_score and abs(label_score + rest_score - 1) < 1e-4
            return [label_score, rest_score if is_distribution else 1 - label_score]
        if len(self._label_names) == 2 and self.label in self._label_names and len(scores) == 1:
            return [1 - predictions[0]["score"], predictions[0]["score"]]
        raise InputError(Message("madex.label_not_scored", label=self.label))

    def _compute_label_log_odds(self, outputs: Floats) -> Floats:
        """Outputs whose rows sum to one are probabilities, and others are logits."""
        if outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-2):
            outputs = np.log(np.maximum(outputs, _MIN_PROBABILITY))
        if self.label is None:
            self.label = int(outputs[0].argmax())
        column = 0 if self._label_names else self.label
        if not isinstance(column, int) or not 0 <= column < outputs.shape[1]:
            raise InputError(Message("madex.invalid_label_index", label=self.label, count=outputs.shape[1]))
        return np.asarray(outputs[:, column] - logsumexp(np.delete(outputs, column, axis=1), axis=1))

    def _transform_scalar_scores(self, scores: Floats, removal_mask: Bools) -> Floats:
        """Scores inside (0, 1) need not be probabilities, so use the scale on which they are more additive."""
        log_odds = np.asarray(logit(np.clip(scores, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)))
        low, high = float(scores.min()), float(scores.max())
        if self._is_probability is None:
            self._is_probability = 0 < low < high < 1 and (
                _compute_unexplained_variance(log_odds, removal_mask)
                < _compute_unexplained_variance(scores, removal_mask)
            )
        if self._is_probability and not 0 <= low <= high <= 1:
            raise InputError(Message("madex.not_probabilities", low=low, high=high))
        return log_odds if self._is_probability else scores

    @property
    def score_name(self) -> str:
        if self._has_labels:
            return f"log-odds of {self.label}"
        return "log-odds" if self._is_probability else "score"


def _ensure_list(item: Any) -> Any:
    return item if isinstance(item, list) and item else [item]


def _compute_unexplained_variance(scores: Floats, removal_mask: Bools) -> float:
    """Return the fraction of the scores' variance that an additive model leaves unexplained."""
    design = np.column_stack([np.ones(len(removal_mask)), removal_mask])
    return float(np.var(scores - design @ np.linalg.lstsq(design, scores)[0]) / (np.var(scores) + 1e-30))
