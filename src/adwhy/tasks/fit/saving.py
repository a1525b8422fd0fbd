"""Save a model together with its model card."""

from pathlib import Path

from adwhy.models.backend import ModelSpec
from adwhy.models.fitted_model import FittedModel
from adwhy.models.scorers.network import NetworkScorer
from adwhy.models.serialization import check_model_directory_replaceable, save_model
from adwhy.tasks.fit.view import render_model_card
from adwhy.tasks.outputs import Output


def save_model_with_card(model: FittedModel, model_directory: Path) -> None:
    save_model(model, model_directory, render_model_card(model))


class ModelDirectoryOutput(Output[FittedModel]):
    """An output that is a model directory."""

    def check_path(self, path: Path) -> None:
        check_model_directory_replaceable(path)

    def write_result(self, result: FittedModel, path: Path) -> None:
        save_model_with_card(result, path)
        metadata = result.metadata
        for scorer in result.ensemble.scorers:  # So that the first `predict` is as quick as later ones.
            if isinstance(scorer, NetworkScorer):
                spec = ModelSpec(metadata.preprocessor, metadata.config, metadata.outcomes)
                result.backend.prepare_networks(spec, scorer.networks)
