"""Explain the same rows with several models."""

from collections.abc import Mapping

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.explain.config import AttributionConfig
from adwhy.models.fitted_model import FittedModel
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources
from adwhy.tasks.base import TaskContext
from adwhy.tasks.explain import ExplainConfig, ExplainResult, ExplainTask

CompareResult = dict[str, dict[str, ExplainResult]]
"""By outcome, then by model name."""


def read_model_contexts(
    models: Mapping[str, FittedModel], sources: Sources, reader_config: ReaderConfig
) -> dict[str, TaskContext]:
    """Read `sources` once per model, because a model's column roles affect how its table is read."""
    return {
        name: TaskContext(ExplainTask().read_sources(sources, ExplainConfig(), reader_config, model), model=model)
        for name, model in models.items()
    }


def compare_models(contexts: Mapping[str, TaskContext], config: AttributionConfig) -> CompareResult:
    """Explain each model's main outcome, and its parent label if it has one. `contexts` are by model name."""
    if not contexts:
        raise InputError(Message("compare.no_models"))
    result: CompareResult = {}
    for model_name, context in contexts.items():
        main_outcome, *other_outcomes = context.require_model().metadata.backtest.outcomes
        for outcome in (main_outcome, *{"parent"}.intersection(other_outcomes)):
            explain_config = ExplainConfig(outcome=outcome, attribution=config)
            result.setdefault(outcome, {})[model_name] = ExplainTask().run_checked(context, explain_config)
    return result
