"""Score candidates with the account's model, discount them for uncertainty, and choose a varied few."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes.within_group import RateOutcome
from adwhy.tasks import drafts
from adwhy.tasks.drafts import RowCells
from adwhy.tasks.write.casing import match_case
from adwhy.tasks.write.changes import list_words
from adwhy.tasks.write.results import Candidate

_DISCOUNT_IN_STDS = 0.5
_MAX_OVERLAP = 0.5
"""The share of their changed words that two varied rewrites may have in common."""


class ScoredCandidate(NamedTuple):
    candidate: Candidate
    score: float
    gain: float
    gain_std: float

    @property
    def discounted_gain(self) -> float:
        return self.gain - _DISCOUNT_IN_STDS * self.gain_std


@dataclass(frozen=True)
class CandidateScorer:
    model: FittedModel
    cells: RowCells
    """The draft's row, as typed."""
    column: str

    def score_candidates(self, candidates: Sequence[Candidate]) -> list[ScoredCandidate]:
        """A gain is the more uncertain, the more words change and the fewer past ads had them."""
        if not candidates:
            return []
        original, outcome = str(self.cells[self.column]), self.model.get_outcome(None)
        rows = [self.cells, *(self.cells | {self.column: match_case(item.text, original)} for item in candidates)]
        draft_score, *scores = drafts.score_ads(self.model, rows).tolist()
        error_std = (
            (outcome.random_effect_std or 1) if isinstance(outcome, RateOutcome) else outcome.compute_noise_std()
        )
        covariance = drafts.compute_relative_covariance(
            [drafts.weigh_draft_features(self.model.metadata, row, ()) for row in rows]
        )
        stds = error_std * np.sqrt(covariance.diagonal() + covariance[0, 0] - 2 * covariance[0])[1:]
        return [
            ScoredCandidate(candidate, score, score - draft_score, std)
            for candidate, score, std in zip(candidates, scores, stds.tolist(), strict=True)
        ]


def select_varied(ranked: Sequence[ScoredCandidate], draft: str, count: int) -> list[ScoredCandidate]:
    """Take `count` of `ranked` in its order. One that resembles an earlier one is taken only if others run out."""
    draft_words = set(list_words(draft))
    changed_words = [set(list_words(item.candidate.text)) ^ draft_words for item in ranked]
    varied_indices: list[int] = []
    for index, words in enumerate(changed_words):
        others = (changed_words[other_index] for other_index in varied_indices)
        closing_count = sum("closing" in ranked[other].candidate.origins for other in (*varied_indices, index))
        if closing_count < 2 and all(len(words & other) <= _MAX_OVERLAP * len(words | other) for other in others):
            varied_indices.append(index)
    indices = list(dict.fromkeys([*varied_indices, *range(len(ranked))]))[:count]
    return [ranked[index] for index in sorted(indices)]
