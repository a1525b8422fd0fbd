"""The calibration chart of a trust card. It is a template, since the Vega-Lite renderer is slow to start."""

from math import ceil, floor, log10

from markupsafe import Markup

from adwhy.rendering import charts
from adwhy.rendering.sections import TrustCard, render_section_template

_WIDTH, _HEIGHT = 226, 170
_AXIS_PADDING, _MAX_TICK_COUNT = 0.03, 6


def render_calibration_chart(card: TrustCard) -> Markup:
    """Plot observed against predicted values. Calibrated predictions lie on the diagonal."""
    low, high = 0.0, 1.0
    if card.has_relative_values:
        bounds = (value for item in card.calibration_bins for value in (item.predicted, *vars(item.observed).values()))
        values = [value for value in bounds if value is not None]
        low, high = min(values) - _AXIS_PADDING, max(values) + _AXIS_PADDING
    label_format = "+.0%" if card.has_relative_values else ".0%"
    return render_section_template(
        "reporting/calibration_chart.html",
        bins=card.calibration_bins,
        ticks=[(tick, format(tick, label_format).replace("-", "−")) for tick in _list_ticks(low, high)],
        to_x=lambda value: round(_WIDTH * (value - low) / (high - low), 1),
        to_y=lambda value: round(_HEIGHT * (high - value) / (high - low), 1),
        width=_WIDTH,
        height=_HEIGHT,
        charts=charts,
    )


def _list_ticks(low: float, high: float) -> list[float]:
    """Return the multiples of a round step between `low` and `high`."""
    min_step = (high - low) / (_MAX_TICK_COUNT - 1)
    magnitude = 10.0 ** floor(log10(min_step))
    step = next(digit * magnitude for digit in (1, 2, 5, 10) if digit * magnitude >= min_step)
    return [index * step for index in range(ceil(low / step), floor(high / step) + 1)]
