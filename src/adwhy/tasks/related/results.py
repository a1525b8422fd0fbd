"""The suggestions and their backtest. None of these values identifies a user."""

from dataclasses import dataclass

import polars as pl

from adwhy.core.frozen_model import FrozenModel
from adwhy.core.results import Estimate


class RelatedAccuracy(FrozenModel):
    method: str
    auc: Estimate
    """The probability that the item taken next outscores one drawn by popularity, for the same seed."""
    auc_gain: Estimate
    """The paired difference from item-to-item similarity."""
    take_rate: float
    """The share of lists that held the item taken next."""


class TriggerAccuracy(FrozenModel):
    auc: Estimate | None
    shown_share: float
    shown_take_rate: float | None
    hidden_take_rate: float | None


class RelatedSummary(FrozenModel):
    method: str
    beats_baseline: bool
    test_event_count: int
    methods: tuple[RelatedAccuracy, ...]
    trigger: TriggerAccuracy
    item_count: int
    shown_item_count: int


@dataclass(frozen=True)
class RelatedItems:
    table: pl.DataFrame
    """A row for each item and suggestion, with the item's `take_rate` and whether to `show` its suggestions."""
    summary: RelatedSummary
