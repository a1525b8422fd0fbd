"""An alert's chart, as SVG that is cheap enough to draw for every alert."""

from markupsafe import Markup

from adwhy.core.messages import translate
from adwhy.rendering import charts
from adwhy.tasks.monitor import wording
from adwhy.tasks.monitor.results import Alert, AlertChart

_WIDTH, _HEIGHT, _TOP, _BOTTOM = 400, 124, 20, 104
_TEMPLATE = Markup(
    '<svg viewBox="0 0 {width} {height}" width="{width}" role="img" aria-label="{title}" font-size="11" fill="{text}">'
    '<rect x="{window_x:.1f}" y="{top}" width="{window_width:.1f}" height="{plot_height}" fill="{alert}" opacity=".2"/>'
    '<path d="M0,{bottom}H{width}" stroke="{grid}"/>'
    '<path d="M0,{expected_y:.1f}H{width}" stroke="{neutral}" stroke-dasharray="4 3"/>'
    '<path d="{path}" fill="none" stroke="{line}" stroke-width="2" stroke-linejoin="round" stroke-linecap="round"/>'
    '<text x="{width}" y="11" text-anchor="end">{peak}</text>'
    '<text y="11">{title}</text><text y="{label_y}">{first}</text>'
    '<text x="{width}" y="{label_y}" text-anchor="end">{last}</text></svg>'
)


def render_alert_chart(alert: Alert, chart: AlertChart) -> Markup:
    """Draw the metric from zero, its expected level as a dashed line, and the periods that raised the alert."""
    known_values = [0.0, chart.expected, *(value for value in chart.values if value is not None)]
    low, high, step = min(known_values), max(known_values), _WIDTH / len(chart.values)

    def convert_to_y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low or 1)

    points = (
        f"{(index + 0.5) * step:.1f},{convert_to_y(value):.1f}"
        for index, value in enumerate(chart.values)
        if value is not None
    )
    return _TEMPLATE.format(
        width=_WIDTH,
        height=_HEIGHT,
        top=_TOP,
        bottom=_BOTTOM,
        plot_height=_BOTTOM - _TOP,
        label_y=_HEIGHT - 5,
        window_x=chart.window.start * step,
        window_width=(chart.window.stop - chart.window.start) * step,
        expected_y=convert_to_y(chart.expected),
        path=f"M{' '.join(points)}h0",
        title=str(wording.describe_chart(alert, chart.expected)),
        peak=translate("monitor.chart_peak", value=wording.format_alert_value(alert, high)),
        first=wording.format_time(chart.first_time),
        last=wording.format_time(chart.last_time),
        text=charts.TEXT_COLOR,
        grid=charts.GRID_COLOR,
        neutral=charts.NEUTRAL_COLOR,
        line=charts.POSITIVE_COLOR,
        alert=charts.NEGATIVE_COLOR,
    )
