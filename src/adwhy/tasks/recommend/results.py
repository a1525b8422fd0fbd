"""What a fit found. None of these values identifies a user."""

from adwhy.core.frozen_model import FrozenModel
from adwhy.core.results import Estimate
from adwhy.data.event_log import EventColumns
from adwhy.tasks.recommend.config import MethodName


class MethodAccuracy(FrozenModel):
    method: MethodName
    hit_rate: Estimate
    ndcg: Estimate
    ndcg_gain: Estimate
    """The paired difference from popularity."""
    hit_rate_by_quarter: tuple[float, ...]
    """From the users whose earlier items were least popular to those whose were most."""


class Backtest(FrozenModel):
    """Lists of ten, judged by each tested user's last event or order."""

    user_count: int
    methods: tuple[MethodAccuracy, ...]

    def get_accuracy(self, method: MethodName) -> MethodAccuracy:
        return next(accuracy for accuracy in self.methods if accuracy.method == method)


class BiasPoint(FrozenModel):
    """Accuracy and popularity-opportunity bias at one strength of rescoring."""

    strength: float
    ndcg: float
    pru: float
    pri: float
    tail_share: float
    """The share of the lists' positions that items outside the most popular fifth take."""


class LongTailCurve(FrozenModel):
    points: tuple[BiasPoint, ...]
    strength: float
    """The strength in use."""


class RatingAccuracy(FrozenModel):
    method: str
    rmse: float
    rmse_by_quarter: tuple[float, ...]
    """From the users whose earlier ratings were furthest from the other users' to those whose were nearest."""


class RatingBacktest(FrozenModel):
    rating_count: int
    method: str
    methods: tuple[RatingAccuracy, ...]


class FitSummary(FrozenModel):
    columns: EventColumns
    event_count: int
    user_count: int
    item_count: int
    method: MethodName
    interest_names: tuple[str, ...]
    backtest: Backtest | None = None
    """None if too few users have a second event."""
    long_tail: LongTailCurve | None = None
    ratings: RatingBacktest | None = None

    @property
    def beats_popularity(self) -> bool:
        return bool(self.backtest and (self.backtest.get_accuracy(self.method).ndcg_gain.low or 0) > 0)


class Segment(FrozenModel):
    name: str
    user_count: int
    item_ids: tuple[str, ...]
    """Its most popular items now."""
    item_names: tuple[str, ...]


class ListSummary(FrozenModel):
    user_count: int
    new_user_count: int
    new_item_count: int
    recommended_item_count: int
    popular_share: float
    segments: tuple[Segment, ...]
