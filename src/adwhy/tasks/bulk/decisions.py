"""Reading of the rows that the user kept in `decide`'s table, and their matching to the account's ads."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import polars as pl

from adwhy.core.messages import Message
from adwhy.data.ad_identity import extract_names
from adwhy.data.table import Table
from adwhy.tasks.bulk.results import OmissionError
from adwhy.tasks.decide import Action

_ACTION_ALIASES = {"pause": "stop", "停止": "stop", "減額": "reduce", "増額": "scale"}
EFFECTIVE_ACTIONS = ("stop", "reduce", "scale")
_ROUNDED_ID_PATTERN = re.compile(r"\d[.,]?\d*[eE]\+?\d\d|\d{15}0+")
"""A spreadsheet keeps 15 digits of a number."""


@dataclass(frozen=True)
class ChosenDecision:
    ad: str | None
    name: str | None
    campaign: str | None
    ad_set: str | None
    action: str
    weekly_spend: float | None
    suggested_weekly_spend: float | None

    @property
    def label(self) -> str:
        return self.name or self.ad or "?"


def get_unescaped_texts(table: Table, column: str | None) -> pl.Series:
    """Return the stripped cells, without the apostrophe that adwhy's own CSV files put before a formula character."""
    return extract_names(table, column).str.replace(r"^'(\s*[=+\-@＝＋－＠])", "$1")


def iterate_decisions(table: Table) -> Iterator[ChosenDecision]:
    """Yield the rows whose action changes something. A blank action does not."""
    table.require_column("ad")
    actions = table.get_texts("action").str.strip_chars().str.to_lowercase().replace(_ACTION_ALIASES)
    table.reject_invalid_cells("action", ~actions.is_in([*get_args(Action), ""]), "bulk.unknown_action")
    texts = [get_unescaped_texts(table, table.find_column(name)) for name in ("ad", "name", "campaign", "ad_set")]
    amounts = [
        table.parse_nonnegative_numbers(name) if table.find_column(name) else [None] * len(actions)
        for name in ("weekly_spend", "suggested_weekly_spend")
    ]
    decisions = (ChosenDecision(*row) for row in zip(*texts, actions, *amounts, strict=True))
    return (decision for decision in decisions if decision.action in EFFECTIVE_ACTIONS)


class AdMatcher:
    """Finds a decision's row in `AdRows.ads`."""

    def __init__(self, ads: pl.DataFrame) -> None:
        self._ads = ads.select("ad", "name", "campaign", "ad_set").rows(named=True)
        self._indices: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index, ad in enumerate(self._ads):
            for column in ("ad", "name"):
                self._indices[column, ad[column]].append(index)

    def find_ad_index(self, decision: ChosenDecision) -> int:
        """Match by ID. If a spreadsheet has rounded it, match by name, campaign and ad set, which must be unique."""
        is_rounded = bool(_ROUNDED_ID_PATTERN.fullmatch(decision.ad or ""))
        indices = self._indices.get(("ad", decision.ad or ""), [])
        # A rounded ID can equal another ad's intact one.
        is_other_ad = (
            is_rounded and decision.name and all(self._ads[index]["name"] != decision.name for index in indices)
        )
        matches_by_name = is_other_ad or not (indices or (decision.ad or "").isdecimal())
        if matches_by_name:
            indices = self._indices.get(("name", decision.name or decision.ad or ""), [])
        if matches_by_name or len(indices) > 1:
            indices = [
                index
                for index in indices
                if decision.campaign in (None, self._ads[index]["campaign"])
                and decision.ad_set in (None, self._ads[index]["ad_set"])
            ]
        if len(indices) == 1:
            return indices[0]
        code = (
            "bulk.reason_no_id" if is_rounded else "bulk.reason_ambiguous_ad" if indices else "bulk.reason_unknown_ad"
        )
        raise OmissionError(Message(code))
