"""Turns the chosen decisions and drafts into the rows of a bulk file and of its undo file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.vocabulary import is_keyword
from adwhy.tasks.bulk import budgets
from adwhy.tasks.bulk.account import AccountAd, AccountState
from adwhy.tasks.bulk.decisions import AdMatcher, ChosenDecision
from adwhy.tasks.bulk.drafts import Draft, build_draft_row, find_source_ad
from adwhy.tasks.bulk.entities import Budget, Entity
from adwhy.tasks.bulk.results import BulkPlan, Change, ChangeKind, Omission, OmissionError, Row
from adwhy.tasks.bulk.sheets import MetaSheet, ObjectKey, Sheet, SheetRow

_MIN_BINDING_SPEND_SHARE = 0.7
"""A budget of which less is spent does not limit delivery."""


class _CellEdit(NamedTuple):
    header: str
    old_text: str
    new_text: str


class _BudgetOwner(NamedTuple):
    key: ObjectKey
    entity: Entity
    budget: Budget


@dataclass
class BulkPlanner:
    account: AccountState
    sheet: Sheet
    _rows: list[SheetRow] = field(default_factory=list)
    _draft_rows: list[SheetRow] = field(default_factory=list)
    _selected_keys: set[ObjectKey] = field(default_factory=set)
    _edits: dict[ObjectKey, list[_CellEdit]] = field(default_factory=lambda: defaultdict(list))
    _changes: list[Change] = field(default_factory=list)
    _omissions: list[Omission] = field(default_factory=list)
    _notices: list[Message] = field(default_factory=list)

    @contextmanager
    def _record_omission(self, kind: ChangeKind, name: str) -> Iterator[None]:
        try:
            yield
        except OmissionError as error:
            self._omissions.append(Omission(kind, name, error.reason))

    def add_decisions(self, decisions: Iterable[ChosenDecision]) -> None:
        matcher = AdMatcher(self.account.ad_frame)
        decision_by_ad: dict[AccountAd, ChosenDecision] = {}
        for decision in decisions:
            with self._record_omission("pause" if decision.action == "stop" else "budget", decision.label):
                ad = self.account.ads[matcher.find_ad_index(decision)]
                if ad.platform not in (None, self.sheet.bulk_format.name):
                    raise OmissionError(Message("bulk.reason_other_platform", platform=ad.platform))
                if decision_by_ad.setdefault(ad, decision) != decision:
                    raise InputError(Message("bulk.conflicting_decisions", name=decision.label))
        if len(accounts := sorted({ad.account for ad in decision_by_ad if ad.account})) > 1:
            raise InputError(Message("bulk.several_accounts", accounts=accounts[:10]))
        spend_changes: dict[AccountAd, float] = {}
        for ad, decision in decision_by_ad.items():
            with self._record_omission("pause" if decision.action == "stop" else "budget", decision.label):
                if ad.is_stopped:
                    raise OmissionError(Message("bulk.reason_already_paused"))
                if decision.action == "stop":
                    self._add_pause(ad, decision.label)
                    spend_changes[ad] = -ad.weekly_spend
                else:
                    self._find_budget_owner(ad)
                    spend_changes[ad] = budgets.compute_spend_change(decision, ad.weekly_spend)
        self._add_budget_changes(spend_changes, decision_by_ad)

    def _add_pause(self, ad: AccountAd, name: str) -> None:
        sheet, level = self.sheet, self.account.level
        entity = sheet.resolve_entity(ad.entity, level)
        key, row = sheet.get_object_key(entity, level), sheet.build_row(entity, level)
        header = sheet.resolve_header(sheet.bulk_format.levels[level].status)
        status = row.cells.get(header) or sheet.bulk_format.active_status
        if is_keyword("stopped", status):
            raise OmissionError(Message("bulk.reason_already_paused"))
        self._add_edit(key, row, _CellEdit(header, status, sheet.bulk_format.paused_status))
        self._changes.append(Change("pause", level, entity.ids[level], name))

    def _add_edit(self, key: ObjectKey, row: SheetRow, edit: _CellEdit) -> None:
        """Add `row` unless an earlier one already selects the object."""
        if key not in self._selected_keys:
            self._rows.append(row)
            self._selected_keys.update(row.object_keys)
        self._edits[key].append(edit)

    def _find_budget_owner(self, ad: AccountAd) -> _BudgetOwner:
        entity = self.sheet.resolve_entity(ad.entity, self.account.level)
        budget = budgets.require_daily_budget(self.sheet.get_budget(entity))
        is_editable = self.sheet.bulk_format.levels[budget.level].daily_budget
        # A campaign's spend cannot be divided among its ad sets' budgets.
        if not is_editable or (self.account.level, budget.level) == ("campaign", "ad group"):
            raise OmissionError(Message("bulk.reason_budget_unknown"))
        return _BudgetOwner(self.sheet.get_object_key(entity, budget.level), entity, budget)

    def _add_budget_changes(
        self, spend_changes: dict[AccountAd, float], decision_by_ad: dict[AccountAd, ChosenDecision]
    ) -> None:
        """A paused ad's spend leaves the budget too, since the platform would give it to the other ads."""
        owners: dict[AccountAd, _BudgetOwner] = {}
        for ad in self.account.ads:
            if ad.weekly_spend or ad in spend_changes:
                with suppress(OmissionError):
                    owners[ad] = self._find_budget_owner(ad)
        if count := sum(ad not in owners for ad in spend_changes if self.account.level == "ad"):
            self._notices.append(Message("bulk.budgets_kept", count=count))
        ads_by_key: dict[ObjectKey, list[AccountAd]] = defaultdict(list)
        for ad, owner in owners.items():
            ads_by_key[owner.key].append(ad)
        for ads in ads_by_key.values():
            changed_ads = [ad for ad in ads if ad in spend_changes]
            paused_ads = [ad for ad in changed_ads if decision_by_ad[ad].action == "stop"]
            if changed_ads and len(paused_ads) < len(ads):
                owner = owners[changed_ads[0]]
                with self._record_omission("budget", owner.entity.get_label(owner.budget.level)):
                    if len({owners[ad].budget for ad in ads}) > 1:
                        raise OmissionError(Message("bulk.reason_budget_inconsistent"))
                    weekly_change = sum(spend_changes[ad] for ad in changed_ads)
                    self._add_budget_change(owner, ads, weekly_change)

    def _add_budget_change(self, owner: _BudgetOwner, ads: list[AccountAd], weekly_change: float) -> None:
        sheet, (level, _, amount) = self.sheet, owner.budget
        name, weekly_spend = owner.entity.get_label(level), sum(ad.weekly_spend for ad in ads)
        if (new_amount := budgets.compute_new_budget(amount, weekly_spend, weekly_change)) <= 0:
            raise OmissionError(Message("bulk.reason_budget_not_positive"))
        if new_amount == amount:
            return
        row = sheet.build_row(owner.entity, level)
        header = sheet.resolve_header(str(sheet.bulk_format.levels[level].daily_budget))
        old_text = row.cells.get(header) or budgets.format_budget(amount)
        self._add_edit(owner.key, row, _CellEdit(header, old_text, budgets.format_budget(new_amount)))
        self._changes.append(
            Change("budget", level, owner.entity.ids[level], name, amount, new_amount, ads[0].currency)
        )
        if (share := weekly_spend / (budgets.DAYS_PER_WEEK * amount)) < _MIN_BINDING_SPEND_SHARE:
            self._notices.append(Message("bulk.budget_underspent", name=name, share=share))

    def add_drafts(self, drafts: Iterable[Draft]) -> None:
        """A draft takes its other settings from the ad that spends most in its ad set, unless it names an ad."""
        spend_by_id = {ad.entity.ids["ad"]: ad.weekly_spend for ad in self.account.ads}
        ads = sorted(self.sheet.entities, key=lambda entity: -spend_by_id.get(entity.ids["ad"], 0))
        for draft in drafts:
            with self._record_omission("create", draft.name):
                source_ad = find_source_ad(draft, ads)
                cells = build_draft_row(draft, source_ad, self.sheet)
                parent_keys = tuple(key for key in self.sheet.list_object_keys(source_ad) if key[0] != "ad")
                self._draft_rows.append(SheetRow(cells, parent_keys))
                self._changes.append(Change("create", "ad", None, draft.name))
        if isinstance(self.sheet, MetaSheet) and any("Link Object ID" not in row.cells for row in self._draft_rows):
            self._notices.append(Message("bulk.drafts_incomplete"))

    def build_plan(self) -> BulkPlan:
        rows = tuple(self._apply_edits(row, "new_text") for row in (*self._rows, *self._draft_rows))
        undo_rows = tuple(self._apply_edits(row, "old_text") for row in self._rows)
        return BulkPlan(
            self.sheet.bulk_format,
            self.sheet.list_headers(rows),
            rows,
            undo_rows,
            tuple(self._changes),
            tuple(self._omissions),
            tuple(self._notices),
        )

    def _apply_edits(self, row: SheetRow, text_field: str) -> Row:
        edits = (edit for key in row.object_keys for edit in self._edits.get(key, ()))
        return {**row.cells, **{edit.header: getattr(edit, text_field) for edit in edits}}
