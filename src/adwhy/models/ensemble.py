"""An ordered list of scorers, and the combiner of their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from adwhy.data.creatives import Creatives
from adwhy.models.outcomes import Outcome
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outcomes.parent import ParentLabelOutcome
from adwhy.models.outputs import ModelOutput, Scores
from adwhy.models.scorers.base import Scorer, split_columns
from adwhy.models.scorers.network import NetworkScorer
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints

OutcomeT = TypeVar("OutcomeT", bound=Outcome)


@dataclass(frozen=True)
class Combiner:
    """A weighted sum of scores.

    Without weights it is the plain sum, which suits rates, where each scorer is fitted to the residuals of the earlier
    ones. For labels, the scorers are fitted independently and the weights come from stacking.
    """

    weights: dict[str, Floats] = field(default_factory=dict)
    """By scorer kind, a weight for each output, with the outcomes concatenated. The default weight is one."""

    def combine_scores(self, scores_by_kind: Mapping[str, Scores]) -> Scores:
        totals: Scores = {}
        for kind, scores in scores_by_kind.items():
            weighted_scores = scores
            if kind in self.weights:
                output_sizes = {name: score.shape[1] for name, score in scores.items()}
                weighted_scores = split_columns(self.weights[kind] * np.hstack([*scores.values()]), output_sizes)
            totals |= {name: totals.get(name, 0) + score for name, score in weighted_scores.items()}
        return totals


@dataclass(frozen=True)
class Ensemble:
    preprocessor: Preprocessor
    outcomes: Sequence[Outcome]
    scorers: tuple[Scorer, ...]
    """At most one is a `NetworkScorer`."""
    combiner: Combiner = field(default_factory=Combiner)
    epsilon: tuple[float, ...] = ()
    """The norm of the perturbation that the networks were trained with, if any."""

    @property
    def has_networks(self) -> bool:
        return any(isinstance(scorer, NetworkScorer) for scorer in self.scorers)

    @property
    def network_scorer(self) -> NetworkScorer:
        return next(scorer for scorer in self.scorers if isinstance(scorer, NetworkScorer))

    def select_networks(self) -> "Ensemble":
        """Return the networks without the other scorers, if there are networks."""
        return replace(self, scorers=(self.network_scorer,), combiner=Combiner()) if self.has_networks else self

    def select_member(self, index: int) -> "Ensemble":
        """Return all the scorers, with the network `index` instead of the mean of all networks."""
        member = NetworkScorer(self.network_scorer.networks.select_member(index))
        return replace(self, scorers=tuple(member if scorer.kind == member.kind else scorer for scorer in self.scorers))

    def fit_intercepts(
        self, outcomes: Sequence[OutcomeT], creatives: Creatives, encoded_rows: EncodedRows, row_indices: Ints
    ) -> list[OutcomeT]:
        """Fit to the training creatives. A label has no intercept to fit, so its rows are not scored again."""
        if isinstance(outcomes[0], LabelOutcome):
            return list(outcomes)
        outputs = self.predict_outputs(encoded_rows, row_indices).outputs
        return [outcome.fit_intercepts(creatives, outputs[outcome.name]) for outcome in outcomes]

    def predict_outputs(self, encoded_rows: EncodedRows, row_indices: Ints, *, attention: bool = False) -> ModelOutput:
        head_output = self.predict_head_outputs(encoded_rows, row_indices, attention=attention)
        return replace(head_output, outputs=self.join_parent_outputs(head_output.outputs))

    def predict_head_outputs(
        self, encoded_rows: EncodedRows, row_indices: Ints, *, attention: bool = False
    ) -> ModelOutput:
        scores_by_kind, row_attention = {}, []
        for scorer in self.scorers:
            if isinstance(scorer, NetworkScorer):
                output = scorer.networks.predict_outputs(encoded_rows, row_indices, return_attention=attention)
                scores_by_kind[scorer.kind], row_attention = output.outputs, output.attention
            else:
                scores_by_kind[scorer.kind] = scorer.score_batch(encoded_rows, row_indices)
        totals = self.combiner.combine_scores(scores_by_kind)
        return ModelOutput({outcome.name: totals[outcome.name] for outcome in self.outcomes}, row_attention)

    def join_parent_outputs(self, outputs: Scores) -> Scores:
        """Give a label and its parent the same, merged output."""
        if isinstance(parent := self.outcomes[-1], ParentLabelOutcome):
            return dict.fromkeys(outputs, parent.join_outputs(*outputs.values()))
        return outputs
