"""The results of `trends`. Shares and rates are plain ratios of the export's sums."""

from dataclasses import dataclass
from datetime import date

from adwhy.core.results import Estimate


@dataclass(frozen=True)
class Change:
    """A share or a rate in the last two periods."""

    before: float | None
    after: float | None
    reference_before: float | None
    reference_after: float | None
    """The same ratio in all other rows; None for a theme's share."""
    last_year_before: float | None
    last_year_after: float | None
    """None unless `log2_change` is measured against last year."""
    log2_change: Estimate | None
    """The difference in differences: the change less the reference's, and less the same a year earlier."""
    p_value: float
    direction: int
    """1 for a significant rise, -1 for a significant fall, and else 0."""


@dataclass(frozen=True)
class ThemeTrend:
    """One need, appeal, or value of a tag."""

    dimension: str
    value: str
    share: Change
    ctr: Change | None
    cvr: Change | None

    @property
    def changes(self) -> dict[str, Change]:
        return {name: change for name in ("share", "ctr", "cvr") if (change := getattr(self, name))}


@dataclass(frozen=True)
class ContextTerm:
    term: str
    score: float
    share: float
    """The part of the rising term's recent volume that is in texts with this term."""
    quiet_share: float | None
    """The same in the quiet periods."""


@dataclass(frozen=True)
class RisingTerm:
    term: str
    volume: float
    """In the last period: impressions for search terms, and else texts."""
    expected_volume: float
    """If it had grown like the typical term since the quiet periods."""
    p_value: float
    context: tuple[ContextTerm, ...]
    """The terms that explain the rise, best first."""
    example: str


@dataclass(frozen=True)
class Entity:
    dimension: str
    """Empty in a table of events."""
    value: str


@dataclass(frozen=True)
class Association:
    source: Entity
    target: Entity
    change: Change
    """The part of the source's volume that is with the target. The reference is all other sources."""


@dataclass(frozen=True)
class Movement:
    """How far an entity's embedding moved in the last period."""

    entity: Entity
    distance: float
    uncertainty: float
    """Three standard deviations of the difference between the two posteriors, along the direction of the move."""


@dataclass(frozen=True)
class LinkForecast:
    """The entity that `source` is most likely to be linked with in the next period."""

    source: Entity
    relation: str
    target: Entity
    is_new: bool
    """Whether another target led in the last period."""


@dataclass(frozen=True)
class MethodScore:
    method: str
    mrr: float
    """The filtered mean reciprocal rank on the last period, forecast from the earlier ones."""


@dataclass(frozen=True)
class Drift:
    movements: tuple[Movement, ...]
    """The entities that moved farther than their uncertainty."""
    forecasts: tuple[LinkForecast, ...]
    forecast_method: str
    backtest: tuple[MethodScore, ...]


@dataclass(frozen=True)
class Period:
    first_day: date
    last_day: date


@dataclass(frozen=True)
class TrendSummary:
    before: Period
    after: Period
    has_last_year: bool
    volume_name: str
    """What shares are shares of: impressions, clicks, conversions or rows."""
    themes: tuple[ThemeTrend, ...]
    appeal_coverage: float | None
    """The share of the last period's volume that has an appeal; None without texts."""
    rising_terms: tuple[RisingTerm, ...]
    term_volume_name: str
    association_volume_name: str | None
    """None where there are not two things to associate."""
    associations: tuple[Association, ...]
    """The significant ones."""
    drift: Drift | None
