"""The table of tasks. It holds import strings, so that listing the tasks imports none of them."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adwhy.tasks.base import Task

WEEKLY, CREATIVES, EXPERIMENTS = "Weekly work", "Score and explain creatives", "Experiments"
AUDIENCES, INTERACTIONS, VALIDATION = "Products and audiences", "Interactions", "Check a model"


@dataclass(frozen=True)
class Registration:
    group: str | None
    """The heading that `adwhy --help` lists the command under. Without one, the task has no command."""
    summary: str
    target: str
    """The task's class, as `module:Class`."""
    python_name: str
    """The name of the generated function, as `name` or `Model.name`. Empty for none."""


TASKS: dict[str, Registration] = {}
TASKS_WITHOUT_SECTION = (
    *("write", "check"),
    *("bulk", "inspect", "fit", "predict", "explain", "compare", "plan", "abtest", "target"),
    *("links", "interactions", "madex", "crosses", "evaluate", "audit", "robustness", "personalize"),
    *("recommend", "related"),
)
"""A report does not import these. It imports any other task to see whether it has a section."""


def register_task(
    name: str, group: str | None = None, summary: str = "", python_name: str | None = None, target: str = ""
) -> None:
    """Add a task. By default, `x` is the class `XTask` in `adwhy.tasks.x.task`, and its function is `adwhy.x`."""
    target = target or f"adwhy.tasks.{name}.task:{name.title()}Task"
    TASKS[name] = Registration(group, summary, target, name if python_name is None else python_name)


def load_task(name: str) -> "Task[Any, Any]":
    task: Task[Any, Any] = resolve_name(TASKS[name].target)()
    return task


register_task("report", WEEKLY, "Write the weekly report as one page.", target="adwhy.reporting.task:ReportTask")
register_task("decide", WEEKLY, "Say which ads to stop, reduce and scale, and by how much.")
register_task("monitor", WEEKLY, "Alert on broken tracking and on jumps in cost, and pace the month.")
register_task("bulk", WEEKLY, "Write chosen decisions and drafts as the platform's bulk file, with its undo.")
register_task("forecast", WEEKLY, "Say when each running ad will be stopped, beside its action.")
register_task("changes", WEEKLY, "Say why CPA or ROAS changed between two periods.")
register_task("breakdown", WEEKLY, "Say which kinds of ads work, by any column, tag or period.")
register_task("trends", WEEKLY, "Say which appeals, terms and associations are rising or fading.")
register_task("concepts", WEEKLY, "Show which concepts carry the spend, and how launches fare.")
register_task("funnel", WEEKLY, "Show where each ad loses people, and what to try.")
register_task("assets", WEEKLY, "Rank the headlines and descriptions of Google's asset report.")
register_task("brief", WEEKLY, "Say what to make more of, what to retire, and what is untested.")
register_task("scorecard", WEEKLY, "Show which earlier advice was followed, and how it turned out.")
register_task("inspect", WEEKLY, "Show how exports are read, and check their totals.")
register_task("fit", CREATIVES, "Learn from past ads, or any labeled table, and backtest the model.")
register_task("predict", CREATIVES, "Score drafts, with 90% intervals.", "Model.predict")
register_task("explain", CREATIVES, "Show what each word, region, frame and field is worth.", "Model.explain")
register_task("write", CREATIVES, "Rewrite drafts or fill their gaps, and rank the results.", "Model.write")
register_task("check", CREATIVES, "Check copy against limits, the catalog and reviews before it runs.")
register_task("compare", CREATIVES, "Show two models' explanations side by side.", python_name="")
register_task(
    "plan", EXPERIMENTS, "Say which drafts to test next, and how much traffic that needs.", "Model.plan_tests"
)
register_task("abtest", EXPERIMENTS, "Say which variant won each test. Safe to run every day.")
register_task("target", EXPERIMENTS, "Rank users and segments by their treatment effect.")
register_task("recommend", AUDIENCES, "Choose products for each person, and export audience segments.")
register_task("related", AUDIENCES, "Choose what to suggest beside each product, and whether to.")
register_task("personalize", AUDIENCES, "Predict each person's response to each offer, and propose the best.")
register_task("links", AUDIENCES, "Propose the links that lead visitors from one group of pages to the other.")
register_task("cohorts", AUDIENCES, "Forecast each cohort's repeat purchases from an order log.")
register_task("carryover", AUDIENCES, "Find the creatives that tire or help each other, and for how long.")
register_task("interactions", INTERACTIONS, "Find the words and fields that work only in combination.")
register_task("madex", INTERACTIONS, "Show the interactions in each row's prediction.", "Model.madex")
register_task("crosses", INTERACTIONS, "List and export a click model's feature crosses.", "Model.cross_columns")
register_task("evaluate", VALIDATION, "Measure a model on ads that it did not learn from.", "Model.evaluate")
register_task("audit", VALIDATION, "Test whether explanations are faithful, stable and plausible.", "Model.audit")
register_task("robustness", VALIDATION, "Measure how far invisible changes move an image's score.", "Model.robustness")

# Tasks that only the report runs.
register_task("overview", python_name="")
register_task("running_tests", python_name="", target="adwhy.tasks.abtest.running_tests:RunningTestsTask")
register_task("model", python_name="", target="adwhy.tasks.fit.report_section:ReportModelTask")
register_task("drafts", python_name="")
register_task("live_ads", python_name="", target="adwhy.tasks.check.report_section:LiveAdsTask")
register_task("analytics", python_name="")
