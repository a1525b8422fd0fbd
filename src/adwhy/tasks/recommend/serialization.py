"""Save and load a recommender's directory. A change of its arrays or of the ranker's features needs a new version."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import polars as pl
from scipy import sparse

from adwhy.core.distributed import NamedArrays
from adwhy.core.frozen_model import FrozenModel
from adwhy.models.model_directory import RECOMMENDER_FORMAT
from adwhy.rendering.terminal import render_text
from adwhy.tasks.recommend.item_graph import ItemGraph
from adwhy.tasks.recommend.methods import MethodParameters
from adwhy.tasks.recommend.model import FittedRecommender
from adwhy.tasks.recommend.ratings import RatingModel
from adwhy.tasks.recommend.results import FitSummary
from adwhy.tasks.recommend.view import build_fit_view

_SPARSE_PARTS = ("data", "indices", "indptr")
_MATRIX_NAMES = ("forward", "backward", "simultaneous", "ease")


class _Description(FrozenModel):
    summary: FitSummary
    neighbor_count: int
    decay: float
    backward_weight: float
    item_ids: list[str]
    item_names: list[str]


def save_recommender(model: FittedRecommender, model_directory: Path) -> None:
    parameters = model.parameters
    description = _Description(
        summary=model.summary,
        neighbor_count=parameters.neighbor_count,
        decay=parameters.decay,
        backward_weight=parameters.backward_weight,
        item_ids=model.item_ids.to_list(),
        item_names=model.item_names.to_list(),
    )
    groups: dict[str, dict[str, Any]] = {
        **{name: {part: getattr(getattr(model.graph, name), part) for part in _SPARSE_PARTS} for name in _MATRIX_NAMES},
        "graph": {name: array for name, array in vars(model.graph).items() if name not in _MATRIX_NAMES},
        "items": {"interests": model.item_interests},
        "ranker": parameters.ranker_weights,
        "sine": parameters.sine_weights,
        "ratings": model.rating_model._asdict() | {"user_keys": model.rating_user_keys} if model.rating_model else {},
    }
    tensors = {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
    card = f"# adwhy recommender\n\n```text\n{render_text(build_fit_view(model.summary))}\n```\n"
    fields = {"model": description.model_dump(mode="json")}
    RECOMMENDER_FORMAT.write_directory(model_directory, fields, tensors, card, load_recommender)


def load_recommender(model_directory: Path) -> FittedRecommender:
    return RECOMMENDER_FORMAT.read_directory(model_directory, _build_recommender)


def _build_recommender(document: dict[str, Any], tensors: NamedArrays) -> FittedRecommender:
    description = _Description.model_validate(document["model"])
    groups: dict[str, NamedArrays] = defaultdict(dict)
    for full_name, array in tensors.items():
        group, _, name = full_name.partition(".")
        groups[group][name] = array
    shape = (len(description.item_ids),) * 2
    matrices = {
        name: sparse.csr_array(tuple(groups[name][part] for part in _SPARSE_PARTS), shape) for name in _MATRIX_NAMES
    }
    for matrix in matrices.values():
        matrix.check_format()  # SciPy's kernels do not check indices.
    user_keys = groups["ratings"].pop("user_keys", None)
    return FittedRecommender(
        description.summary,
        pl.Series("item", description.item_ids),
        pl.Series("item", description.item_names),
        groups["items"]["interests"],
        ItemGraph(**matrices, **groups["graph"]),
        MethodParameters(
            description.neighbor_count, description.decay, description.backward_weight, groups["ranker"], groups["sine"]
        ),
        RatingModel(**groups["ratings"]) if groups["ratings"] else None,
        user_keys,
    )
