"""What `monitor` prints, and its page."""

from collections.abc import Iterator, Sequence

from adwhy.core.messages import Message
from adwhy.rendering.view import Block, Chart, DataTable, Paragraph, Span
from adwhy.tasks.monitor import wording
from adwhy.tasks.monitor.charts import render_alert_chart
from adwhy.tasks.monitor.results import Alert, Monitoring, StateSummary

_MAX_PRINTED_COUNT, _MAX_PAGE_COUNT = 10, 200


def build_monitoring_view(monitoring: Monitoring, max_alert_count: int = _MAX_PRINTED_COUNT) -> Iterator[Block]:
    yield Paragraph(wording.summarize_alerts(monitoring), style="bold")
    yield from _list_alert_blocks(wording.rank_alerts(monitoring.alerts)[:max_alert_count])
    if (omitted_count := len(monitoring.alerts) - max_alert_count) > 0:
        yield Paragraph(Message("monitor.alerts_omitted", count=omitted_count), style="dim")
    if monitoring.states and monitoring.states.warning:
        yield Paragraph()
        yield Paragraph(wording.describe_warning(monitoring.states, monitoring.states.warning), style="bold")
    for forecast in monitoring.pacing:
        yield Paragraph()
        yield Paragraph(wording.describe_forecast(forecast))


def render_monitoring_page(monitoring: Monitoring) -> str:
    from adwhy.rendering.pages import render_page

    states = [build_states_table(monitoring.states)] if monitoring.states else []
    blocks = [*build_monitoring_view(monitoring, _MAX_PAGE_COUNT), *states]
    return render_page("view.html", heading=Message("monitor.section_title"), view=blocks)


def build_states_table(summary: StateSummary) -> DataTable:
    names = list(map(wording.name_state, summary.states))
    rows = []
    for index, (state, probabilities) in enumerate(zip(summary.states, summary.transitions, strict=True)):
        name = Message("monitor.current_state", name=names[index]) if index == summary.current_state else names[index]
        next_index = probabilities.index(max(probabilities))
        rows.append([name, names[next_index], f"{probabilities[next_index]:.0%}", f"{state.share:.0%}"])
    headings = [Message(f"monitor.heading_{name}") for name in ("state", "next_state", "probability", "share")]
    return DataTable(headings, rows, text_column_count=2)


def _list_alert_blocks(alerts: Sequence[Alert]) -> Iterator[Block]:
    for alert in alerts:
        yield Paragraph()
        yield Paragraph(
            Span(wording.build_alert_title(alert), "bold"), "  ", Span(wording.describe_status(alert), "dim")
        )
        yield Paragraph(wording.describe_alert(alert))
        if alert.chart:
            yield Chart(render_alert_chart(alert, alert.chart))
