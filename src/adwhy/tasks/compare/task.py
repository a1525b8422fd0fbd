"""The `compare` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from adwhy.core.config import Config, Include, Option
from adwhy.core.option_types import Device
from adwhy.explain.config import AttributionConfig
from adwhy.models.fitted_model import FittedModel
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.rendering.view import View
from adwhy.tasks.base import Task, TaskContext
from adwhy.tasks.compare.comparison import CompareResult, compare_models, read_model_contexts
from adwhy.tasks.compare.page import render_comparison_page
from adwhy.tasks.model_loading import ModelInputConfig, resolve_model
from adwhy.tasks.outputs import Output, define_page_writer

PAGE_OUTPUT = Output("out", "The page to write.", define_page_writer(render_comparison_page), is_required=True)


class CompareConfig(Config):
    model: Annotated[Path, Option("A directory that `fit` wrote.", "MODEL")]
    other: Annotated[Path, Option("Another directory that `fit` wrote.", "OTHER")]
    attribution: Annotated[AttributionConfig, Include("phrases")] = AttributionConfig()
    inputs: ModelInputConfig = ModelInputConfig()
    device: Device = "cpu"


class CompareTask(Task[CompareConfig, CompareResult]):
    """Explain the same rows with two models. `adwhy.compare` takes any number of loaded models instead."""

    config_type = CompareConfig
    depends_on = ("explain",)
    outputs = (PAGE_OUTPUT,)

    def run_on_sources(
        self, sources: Sources, config: CompareConfig, reader_config: ReaderConfig, model: FittedModel | None = None
    ) -> CompareResult:
        """Give each model its own reading of `sources`."""
        return compare_models(read_model_contexts(_load_models(config), sources, reader_config), config.attribution)

    def run_task(self, context: TaskContext, config: CompareConfig) -> CompareResult:
        """Give both models the table that is already read."""
        contexts = {name: replace(context, model=model) for name, model in _load_models(config).items()}
        return compare_models(contexts, config.attribution)

    def build_view(self, result: CompareResult) -> View:
        return ()


def _load_models(config: CompareConfig) -> dict[str, FittedModel]:
    """Return the models by directory name, or by path if the names are equal."""
    has_distinct_names = config.model.name != config.other.name
    return {
        path.name if has_distinct_names else str(path): resolve_model(path, config.device, config.inputs.text)
        for path in (config.model, config.other)
    }
