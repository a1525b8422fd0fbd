"""The mean of a few neural networks, which the backend executes."""

from dataclasses import dataclass
from typing import ClassVar, Self

from adwhy.models.backend import Backend, ModelSpec, Networks
from adwhy.models.outputs import Scores
from adwhy.models.scorers.base import ScorerState
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.stats.arrays import Ints


@dataclass(frozen=True)
class NetworkScorer:
    kind: ClassVar[str] = "network"

    networks: Networks

    def score_batch(self, encoded_rows: EncodedRows, row_indices: Ints) -> Scores:
        return self.networks.predict_outputs(encoded_rows, row_indices).outputs

    def export_state(self) -> ScorerState:
        return ScorerState({"member_count": self.networks.member_count}, self.networks.export_weights())

    @classmethod
    def load_state(cls, state: ScorerState, spec: ModelSpec, backend: Backend) -> Self:
        return cls(backend.load_networks(spec, int(state.parameters["member_count"]), state.arrays))
