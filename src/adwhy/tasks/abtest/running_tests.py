"""The `running_tests` task: in each ad set of an export, a test among the ads that are still running."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

from adwhy.core.config import Config
from adwhy.core.errors import InputError, InsufficientDataError
from adwhy.core.messages import Message
from adwhy.data.ad_identity import compute_ad_keys, detect_report_level, extract_names
from adwhy.data.experiment_design import ExperimentDesign, find_columns_by_keyword, resolve_test_columns
from adwhy.data.roles import ColumnRoles
from adwhy.data.runs import INACTIVITY_THRESHOLD_DAYS
from adwhy.data.summaries import InspectionSummary
from adwhy.data.table import Table
from adwhy.rendering.sections import Section
from adwhy.tasks.abtest.analysis import run_abtest
from adwhy.tasks.abtest.report_section import build_tests_section
from adwhy.tasks.abtest.results import ExperimentResult, RunningExperiments
from adwhy.tasks.base import Task, TaskContext


class RunningTestsConfig(Config):
    roles: ColumnRoles = ColumnRoles()
    randomised: bool = False


class RunningTestsTask(Task[RunningTestsConfig, RunningExperiments]):
    """Give a verdict on each test that is in progress."""

    config_type = RunningTestsConfig
    depends_on = ("decide",)
    section_title = Message("abtest.section_title")
    section_anchor = "tests"
    section_position = 50

    def run_task(self, context: TaskContext, config: RunningTestsConfig) -> RunningExperiments:
        try:
            result = analyze_running_tests(context.table, config.roles, is_randomized=config.randomised)
        except InputError as error:
            # An export need not be a valid experiment, so this never fails the report.
            raise InsufficientDataError(error.message) from error
        if result is None:
            raise InsufficientDataError(_describe_missing_tests(context.results["inspection"]))
        return result

    def build_report_section(self, result: RunningExperiments, context: TaskContext) -> Section:
        decisions = context.results.get("decide")
        return build_tests_section(result, decisions.ads_to_stop if decisions else ())


def analyze_running_tests(
    table: Table, explicit_roles: ColumnRoles, *, is_randomized: bool
) -> RunningExperiments | None:
    """Return None if no two ads are running together."""
    has_variants = bool(find_columns_by_keyword(table, "variant"))
    # Only a table that names its variants can be an even split. In any other, the platform assigned the traffic.
    design = ExperimentDesign(
        within=explicit_roles.within, randomised=is_randomized or (None if has_variants else False)
    )
    exposure_column = table.get_role_column("impressions") or table.get_role_column("clicks")
    if not exposure_column:
        return None
    if not (has_variants or (detect_report_level(table) == "ad" and resolve_test_columns(table, design))):
        return None
    row_mask = _find_running_ad_rows(table, exposure_column)
    if not row_mask.any():
        return None
    running_table = table.take(row_mask)
    result = run_abtest(running_table, design, explicit_roles)
    tests = tuple(test for test in result.tests if _has_concurrent_variants(test))
    if not tests and any(test.obstacle == "overlap_unknown" for test in result.tests):
        raise InputError(Message("abtest.section_overlap_unknown"))
    return RunningExperiments(replace(result, tests=tests), _extract_ad_titles(running_table)) if tests else None


def _has_concurrent_variants(test: ExperimentResult) -> bool:
    if test.obstacle == "no_overlap":  # Some variants may still overlap with the leader.
        return test.choice is not None
    return test.obstacle not in ("one_variant", "overlap_unknown")


def _find_running_ad_rows(table: Table, exposure_column: str) -> pl.Series:
    """Return a mask of all rows of the ads that delivered in the last week and are not marked as stopped."""
    is_recent = pl.col("last_day") > pl.col("last_day").max() - timedelta(days=INACTIVITY_THRESHOLD_DAYS)
    is_active = (pl.col("status") != "stopped") & (table.parse_counts(exposure_column) > 0) & is_recent.fill_null(True)
    rows = table.row_metadata.with_columns(compute_ad_keys(table), is_active=is_active)
    return rows.select(pl.col("is_active").any().over("key")).to_series()


def _extract_ad_titles(table: Table) -> dict[str, str]:
    """Map each ad ID to the ad's name or, without names, its first text."""
    ad_ids, titles = (
        extract_names(table, next(iter(table.list_role_columns(*roles)), None))
        for roles in (["ad_id"], ["ad_name", "text"])
    )
    return dict(pl.DataFrame({"ad_id": ad_ids, "title": titles}).drop_nulls().unique("ad_id").iter_rows())


def _describe_missing_tests(inspection: InspectionSummary) -> Message:
    has_ad_sets = inspection.ads and ("group" in inspection.roles or "group_id" in inspection.roles)
    return Message("abtest.section_no_tests" if has_ad_sets else "abtest.section_groups_required")
