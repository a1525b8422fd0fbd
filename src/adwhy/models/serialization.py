"""Save and load a fitted model."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from adwhy.core.distributed import NamedArrays
from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.models.backend import Backend, ModelSpec, load_backend
from adwhy.models.distillation import DistilledText
from adwhy.models.ensemble import Combiner, Ensemble
from adwhy.models.fitted_model import FittedModel, ModelMetadata
from adwhy.models.migrations import migrate_model
from adwhy.models.model_directory import FITTED_MODEL_FORMAT
from adwhy.models.rationale_extractor import RationaleExtractor
from adwhy.models.scorers.base import ScorerState
from adwhy.models.scorers.registry import SCORER_TYPES

FORMAT_VERSION = FITTED_MODEL_FORMAT.version
_COMBINER_PREFIX, _RATIONALE_PREFIX, _TRAINING_PREFIX = "combiner", "rationale", "training"
_DISTILLED_PREFIX = "distilled"
"""An array is named `<group>.<name>`, where the group is one of these or a scorer's kind."""


class _ScorerEntry(FrozenModel):
    kind: str
    parameters: dict[str, Any]


class _Manifest(FrozenModel):
    format: str
    format_version: int
    weights_sha256: str
    model: ModelMetadata
    scorers: tuple[_ScorerEntry, ...]


def check_model_directory_replaceable(model_directory: Path) -> None:
    """Raise `InputError` unless `model_directory` is new, empty, or an adwhy model with no other files."""
    FITTED_MODEL_FORMAT.check_replaceable(model_directory)


def save_model(model: FittedModel, model_directory: Path, model_card: str) -> None:
    """Write the model atomically. It replaces an earlier one only if all its numbers are finite and it loads."""
    states = {scorer.kind: scorer.export_state() for scorer in model.ensemble.scorers}
    groups = {kind: state.arrays for kind, state in states.items()} | {
        _COMBINER_PREFIX: model.ensemble.combiner.weights,
        _RATIONALE_PREFIX: model.rationale_extractor.tagger.export_weights() if model.rationale_extractor else {},
        _TRAINING_PREFIX: {"row_hashes": model.training_row_hashes}
        | ({"cell_hashes": model.training_cell_hashes} if len(model.training_cell_hashes) else {}),
        _DISTILLED_PREFIX: vars(model.distilled_text) if model.distilled_text else {},
    }
    tensors = {
        f"{group}.{name}": np.asarray(array, order="C")
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    parameters = {kind: state.parameters for kind, state in states.items()}
    if name := _find_non_finite(tensors | parameters | model.metadata.model_dump()):
        raise InputError(Message("models.fit_diverged", name=name, path=model_directory))
    entries = [_ScorerEntry(kind=kind, parameters=state.parameters) for kind, state in states.items()]
    fields = {
        "model": model.metadata.model_dump(mode="json"),
        "scorers": [entry.model_dump(mode="json") for entry in entries],
    }
    FITTED_MODEL_FORMAT.write_directory(
        model_directory, fields, tensors, model_card, lambda path: load_model(path, load_backend("cpu"))
    )


def _find_non_finite(value: object, name: str = "") -> str | None:
    """Return the dotted name of the first NaN or infinity in nested containers of floats and tensors."""
    if isinstance(value, float):
        return None if math.isfinite(value) else name
    if isinstance(value, np.ndarray):
        return None if np.isfinite(value).all() else name
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    names = (_find_non_finite(item, f"{name}.{key}" if name else str(key)) for key, item in items)
    return next(filter(None, names), None)


def load_model(model_directory: Path, backend: Backend) -> FittedModel:
    def build_model(document: dict[str, Any], tensors: NamedArrays) -> FittedModel:
        document, tensors = migrate_model(document, tensors)
        return _build_model(_Manifest.model_validate(document), tensors, backend)

    return FITTED_MODEL_FORMAT.read_directory(model_directory, build_model)


def _build_model(manifest: _Manifest, tensors: NamedArrays, backend: Backend) -> FittedModel:
    groups: dict[str, NamedArrays] = defaultdict(dict)
    for full_name, array in tensors.items():
        group, _, name = full_name.partition(".")
        groups[group][name] = array
    metadata = manifest.model
    spec = ModelSpec(metadata.preprocessor, metadata.config, metadata.outcomes)
    scorers = tuple(
        SCORER_TYPES[entry.kind].load_state(ScorerState(entry.parameters, groups.pop(entry.kind, {})), spec, backend)
        for entry in manifest.scorers
    )
    ensemble = Ensemble(spec.preprocessor, spec.outcomes, scorers, Combiner(groups.pop(_COMBINER_PREFIX, {})))
    rationale_extractor = None
    if metadata.rationale_config:
        rationale_extractor = RationaleExtractor.load_weights(
            metadata.rationale_config, spec.config, groups.pop(_RATIONALE_PREFIX), backend
        )
    hashes = groups.pop(_TRAINING_PREFIX)
    row_hashes, cell_hashes = hashes["row_hashes"], hashes.get("cell_hashes", np.zeros(0, dtype=np.int64))
    distilled_text = DistilledText(**groups.pop(_DISTILLED_PREFIX)) if _DISTILLED_PREFIX in groups else None
    if groups:
        raise ValueError(f"The manifest does not list the array groups {sorted(groups)}.")
    return FittedModel(metadata, ensemble, backend, rationale_extractor, row_hashes, cell_hashes, distilled_text)
