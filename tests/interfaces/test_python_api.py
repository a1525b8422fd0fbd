import inspect
import re
from contextlib import contextmanager
from operator import attrgetter

import polars as pl
import pytest

import adwhy
from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import load_backend
from adwhy.readers.reader import read_table
from adwhy.tasks.fit.fitting import run_fit

MODEL_METHODS = [
    f"Model.{name}" for name in dir(adwhy.Model) if name[0] != "_" and inspect.isfunction(getattr(adwhy.Model, name))
]
PUBLIC_FUNCTIONS = [name for name in adwhy.__all__ if name.islower()] + MODEL_METHODS


def test_results_display_in_notebook(model, account):
    draft = account.drafts[0].with_columns(Headline=pl.lit("ｶﾞﾁで<b>無料🎁"), Audience=pl.lit("<i>"))
    fragment = model.explain(draft)._repr_html_()
    assert "ｶﾞﾁで&lt;b&gt;無料🎁" in re.sub(r"<small>.*?</small>|<[^>]*>", "", fragment)
    assert "<i>" not in fragment
    for result in (model, model.backtest, model.evaluate(account.daily)):
        assert "Pairs ordered correctly" in result._repr_html_()


def test_public_names_resolve():
    assert all(getattr(adwhy, name).__name__ == name for name in adwhy.__all__)


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_function_documents_every_parameter_and_has_example(name):
    function = attrgetter(name)(adwhy)
    docstring = inspect.getdoc(function)
    documented_names = re.findall(r"\w+", " ".join(re.findall(r"(?m)^([\w, *]+?)(?: :.*)?$", docstring)))

    assert "Parameters\n----------" in docstring
    assert "Examples\n--------" in docstring
    assert set(inspect.signature(function).parameters) - {"self", *documented_names} == set()


def test_python_error_names_parameter_without_flag_or_full_path(tmp_path):
    (tmp_path / "ads.csv").write_text("Day,Ad name,Impressions,Clicks\n03/04/2026,A,100,2\n")
    with pytest.raises(adwhy.InputError) as error:
        adwhy.forecast(tmp_path / "ads.csv")

    assert "`day_order`" in str(error.value)
    assert "ads.csv" in str(error.value)
    assert "--" not in str(error.value)
    assert str(tmp_path) not in str(error.value)


def test_option_of_another_task_is_rejected():
    with pytest.raises(adwhy.InputError) as error:
        adwhy.forecast("ads.csv", label="Genre")
    assert error.value.message == Message("core.unknown_option", name="label")


def test_fit_reports_complete_progress():
    completed_fractions = {}

    @contextmanager
    def display_progress(description, total):
        amounts = []
        yield amounts.append
        completed_fractions[str(description)] = round(sum(amounts) / total, 6)

    table = read_table(adwhy.simulate_account(ads=30).daily)
    with progress.use_progress_display(display_progress):
        run_fit(table, ColumnRoles(), ModelConfig.from_options(encoder="gru", epochs=2), load_backend())
    assert completed_fractions == {"Backtesting": 1, "Training": 1}
