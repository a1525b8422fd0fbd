"""`adwhy.compare`."""

from dataclasses import replace

import pytest

import adwhy
from adwhy.tasks.compare.page import render_comparison_page
from adwhy.tasks.explain.results import ExplainResult


def test_comparison_holds_each_models_explanation(model, account):
    drafts = account.drafts[:2]
    comparison = adwhy.compare({"old": model, "new": model}, drafts)

    expected = model.explain(drafts)
    assert comparison.explanations == {"ctr": {"old": expected, "new": expected}}
    assert comparison.explanations["ctr"]["old"].advice_table().equals(expected.advice_table())
    assert comparison._repr_html_().count("<article>") == 2


def test_page_warns_about_model_without_skill(model, account):
    explanation = model.explain(account.drafts[:1])
    outcomes = {"ctr": replace(explanation.backtest.outcomes["ctr"], beats_baseline=False)}
    result = ExplainResult(
        replace(explanation.details, beats_baseline=False), replace(explanation.backtest, outcomes=outcomes)
    )

    page = render_comparison_page({"ctr": {"<old>": result}})
    assert '<p class="warning">&lt;old&gt;: Click rate: no better than average' in page


def test_compare_requires_a_model(account):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.compare({}, account.drafts)
    assert error.value.message.code == "compare.no_models"
