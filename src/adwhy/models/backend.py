"""The interface between models and the runtime that executes their encoders and networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal, Protocol

from adwhy.core.distributed import NamedArrays
from adwhy.core.model_config import ModelConfig
from adwhy.core.option_types import DeviceName
from adwhy.models.decoder import DecoderBackend
from adwhy.models.outcomes import Outcome
from adwhy.models.outcomes.duration import DurationOutcome
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.models.outputs import ModelOutput
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.encoders import EncoderBackend
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.stats.arrays import Floats, Ints

BACKENDS = {"onnx": "adwhy.backends.onnx.backend:OnnxBackend", "torch": "adwhy.backends.torch.backend:TorchBackend"}
"""By name, the import path of a callable that takes a device name and returns a `Backend`."""

TaggerName = Literal["word", "span", "sentence"]
"""How a rationale is extracted. Only stored models have the word tagger."""


@dataclass(frozen=True)
class ModelSpec:
    """The inputs, architecture and outputs that all of a model's scorers share."""

    preprocessor: Preprocessor
    config: ModelConfig
    outcomes: Sequence[Outcome]

    @property
    def is_tabular_duration(self) -> bool:
        has_content = self.preprocessor.text_inputs or self.preprocessor.media_inputs
        return isinstance(self.outcomes[0], DurationOutcome) and not has_content

    @property
    def uses_field_hazards(self) -> bool:
        architecture = self.config.architecture
        return self.is_tabular_duration and architecture.terms and not architecture.mixer

    @property
    def uses_kernel_ridge(self) -> bool:
        return isinstance(self.outcomes[0], LabelOutcome) and self.config.uses_kernel_ridge


@dataclass(frozen=True)
class RationaleSpec:
    """The architecture of the networks that extract rationales."""

    preprocessor: Preprocessor
    config: ModelConfig
    label_count: int
    tagger_name: TaggerName


class Networks(Protocol):
    """Trained networks of one architecture, whose outputs are averaged."""

    @property
    def member_count(self) -> int: ...

    def predict_outputs(
        self, encoded_rows: EncodedRows, row_indices: Ints, *, return_attention: bool = False
    ) -> ModelOutput: ...

    def select_member(self, member_index: int) -> "Networks": ...

    def export_weights(self) -> NamedArrays: ...


class RationaleTagger(Protocol):
    def predict_probabilities(self, encoded_rows: EncodedRows, row_indices: Ints) -> list[Floats]:
        """Return for each row the probability that each word is in the rationale."""

    def export_weights(self) -> NamedArrays: ...


class Backend(EncoderBackend, DecoderBackend, Protocol):
    """Cheap to construct. The loaders raise `ValueError` if `weights` do not match `spec`."""

    @property
    def device_name(self) -> DeviceName: ...

    def __hash__(self) -> int:
        """A backend is part of cache keys."""

    def set_thread_count(self, thread_count: int) -> None: ...

    def load_networks(self, spec: ModelSpec, member_count: int, weights: NamedArrays) -> Networks: ...

    def prepare_networks(self, spec: ModelSpec, networks: Networks) -> None:
        """Cache whatever lets another process load `networks` quickly."""

    def load_rationale_networks(
        self, spec: RationaleSpec, member_count: int, weights: NamedArrays
    ) -> RationaleTagger: ...


def load_backend(device: DeviceName = "cpu", name: str = "onnx") -> Backend:
    """Return the backend `name`, or raise `InputError` if `device` is unavailable.

    The backend imports its runtime only when an encoder or a network is loaded, or a GPU must be checked.
    """
    backend: Backend = resolve_name(BACKENDS[name])(device)
    return backend
