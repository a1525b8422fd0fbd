"""Say whether the totals that are shown match the total rows of the platform's export."""

from collections.abc import Sequence
from math import isclose

from adwhy.core.messages import Message, translate
from adwhy.data.summaries import FileSummary, InspectionSummary
from adwhy.rendering.formatters import format_exact_number
from adwhy.rendering.sections import SummaryLine
from adwhy.tasks.overview.metric_tiles import DISPLAYED_METRICS, get_metric_label


def describe_totals_check(inspection: InspectionSummary) -> SummaryLine:
    files = [file for file in inspection.files if file.rows]
    if mismatches := [_describe_mismatch(file) for file in files if file.matches_platform is False]:
        return SummaryLine("alert", Message("overview.totals_mismatches", mismatches=mismatches))
    matching_names = [file.name for file in files if file.matches_platform]
    if not matching_names:
        return SummaryLine("note", Message("overview.totals_missing"))

    metrics = [
        metric
        for metric in DISPLAYED_METRICS
        if any(metric in file.totals for file in files) or _is_joined_metric(inspection, metric)
    ]
    verified_metrics = [metric for metric in metrics if _is_total_verified(inspection, files, metric)]
    if verified_metrics == metrics:
        return SummaryLine("good", Message("overview.totals_match"))
    if not verified_metrics:
        return SummaryLine("note", Message("overview.totals_unverified", sources=matching_names))
    message = Message(
        "overview.totals_partly_verified",
        verified=[get_metric_label(metric) for metric in verified_metrics],
        unverified=[get_metric_label(metric) for metric in metrics if metric not in verified_metrics],
    )
    return SummaryLine("note", message)


def _is_joined_metric(inspection: InspectionSummary, metric: str) -> bool:
    return any(inspection.roles.get(metric, ("",))[0] in join.columns for join in inspection.joins)


def _is_total_verified(inspection: InspectionSummary, files: Sequence[FileSummary], metric: str) -> bool:
    """Return whether the displayed total is the sum of files whose rows were each checked against a total row."""
    source_files = [file for file in files if metric in file.totals]
    if _is_joined_metric(inspection, metric) or not all(metric in file.checked_metrics for file in source_files):
        return False
    displayed_total = sum(subtotal.metrics[metric] or 0 for subtotal in inspection.subtotals)
    return isclose(displayed_total, sum(file.totals[metric] for file in source_files), abs_tol=0.005)


def _describe_mismatch(file: FileSummary) -> Message:
    differences = []
    for metric, total in file.platform_totals.items():
        row_sum, platform_total = format_exact_number(file.totals.get(metric, total)), format_exact_number(total)
        if row_sum != platform_total:
            label = get_metric_label(metric)
            differences.append(
                translate("overview.total_difference", metric=label, row_sum=row_sum, platform_total=platform_total)
            )
    separator = translate("overview.difference_separator")
    return Message("overview.totals_mismatch", source=file.name, differences=separator.join(differences))
