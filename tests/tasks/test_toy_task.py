"""A feature that is defined in this one file becomes a command, a Python function and a section of the report."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated

import pytest

import adwhy
from adwhy.core.catalogs import register_catalogs
from adwhy.core.config import Config, Option
from adwhy.core.messages import Message
from adwhy.rendering.pages import render_view
from adwhy.rendering.sections import Section, SummaryLine
from adwhy.rendering.view import Paragraph
from adwhy.tasks.base import Task
from adwhy.tasks.decide import DecisionConfig
from adwhy.tasks.registry import TASKS, WEEKLY, register_task

CATALOGS = {
    "en": {
        "title": "Budget",
        "summary": "{conversions} conversions justify a budget of {budget:,.0f}.",
        "no_conversions": "Export conversions to get a budget.",
    },
    "ja": {
        "title": "予算",
        "summary": "コンバージョン{conversions}件に見合う予算は{budget:,.0f}です。",
        "no_conversions": "予算を求めるには、コンバージョンをエクスポートしてください。",
    },
}


class BudgetConfig(Config):
    decisions: DecisionConfig = DecisionConfig()
    growth: Annotated[float, Option("Multiply the budget by this factor.")] = 1.0


@dataclass(frozen=True)
class Budget:
    conversions: int
    budget: float


class BudgetTask(Task[BudgetConfig, Budget]):
    """Compute the budget that the conversions justify at the target CPA."""

    config_type = BudgetConfig
    section_title = Message("budget.title")

    def check_requirements(self, context):
        return [] if context.table.get_role_column("conversions") else [Message("budget.no_conversions")]

    def run_task(self, context, config):
        conversions = int(context.table.parse_counts(context.table.get_role_column("conversions")).sum())
        return Budget(conversions, conversions * config.decisions.target_cpa.get("", 0) * config.growth)

    def build_view(self, result):
        return [Paragraph(Message("budget.summary", **asdict(result)))]

    def build_record(self, result):
        return asdict(result)

    def build_report_section(self, result, context):
        recommendation = SummaryLine("scale", Message("budget.summary", **asdict(result)))
        return Section(render_view(self.build_view(result)), recommendations=[recommendation])


@pytest.fixture(autouse=True)
def register_budget_task():
    register_catalogs("budget", CATALOGS)
    register_task("budget", WEEKLY, "Compute a budget.", target=f"{__name__}:BudgetTask")
    yield
    del TASKS["budget"]


@pytest.fixture
def export_path(write_file):
    return write_file("Ad ID,Impressions,Spend,Purchases\n1,900,40,3\n2,700,30,1\n")


def test_task_is_a_command(run_cli, export_path):
    exit_code, stdout, _ = run_cli("budget", export_path, "--target-cpa", 25, "--growth", 2, "--json")

    assert (exit_code, json.loads(stdout)) == (0, {"conversions": 4, "budget": 200})
    assert "Compute a budget." in run_cli("--help")[1]
    assert "--growth" in run_cli("budget", "--help")[1]


def test_task_is_a_documented_python_function(export_path):
    assert adwhy.budget(export_path, target_cpa=25).budget == 100
    assert adwhy.budget.__doc__.startswith("Compute the budget")
    assert "Multiply the budget by this factor." in adwhy.budget.__doc__


@pytest.mark.parametrize("language", CATALOGS)
def test_task_is_a_report_section(export_path, language):
    report = adwhy.report(export_path, target_cpa=25, language=language)
    summary = CATALOGS[language]["summary"].format(conversions=4, budget=100)

    assert f"{CATALOGS[language]['title']}</h2>\n<p>{summary}</p>" in report.html()
    assert summary in str(report)
    assert report.details.budget == Budget(4, 100)


def test_unmet_requirement_replaces_the_report_section(write_file):
    report = adwhy.report(write_file("Ad ID,Impressions\n1,900\n"))

    assert CATALOGS["en"]["no_conversions"] in report.html()
    assert report.details.budget is None
