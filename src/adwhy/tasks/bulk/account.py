"""The current state of the account's ads: identity, status, spending pace and budget."""

from dataclasses import dataclass
from datetime import date
from typing import cast

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.data.ad_identity import extract_names
from adwhy.data.history import epoch_day_to_date
from adwhy.data.panel import AccountPanel
from adwhy.tasks.bulk.config import PlatformName
from adwhy.tasks.bulk.entities import Entity, list_entities
from adwhy.tasks.bulk.formats import FORMATS, BulkFormat, Level
from adwhy.tasks.decide import measure_delivery


@dataclass(frozen=True, eq=False)
class AccountAd:
    entity: Entity
    platform: str | None
    """Only where the files have several. A single one may be a guess, which the `platform` option overrides."""
    account: str | None
    currency: str | None
    is_stopped: bool
    weekly_spend: float
    """At the current pace, as `decide` measures it. Zero for an ad that is not running."""


@dataclass(frozen=True)
class AccountState:
    level: Level
    ad_frame: pl.DataFrame
    """`AdRows.ads`, which is aligned with `ads`."""
    ads: list[AccountAd]
    last_day: date | None


def build_account_state(panel: AccountPanel) -> AccountState:
    ad_rows, delivery = panel.ad_rows, measure_delivery(panel)
    last_rows = ad_rows.table.take(ad_rows.ads["last_row"])
    platforms = ad_rows.ads["platform"]
    columns = (
        list_entities(last_rows),
        platforms if platforms.drop_nulls().n_unique() > 1 else platforms.clear(len(platforms)),
        extract_names(last_rows, last_rows.get_role_column("account")),
        ad_rows.ads["currency"],
        ad_rows.ads["status"].eq_missing("stopped"),
        (delivery.weekly_spend * delivery.is_running).tolist(),
    )
    ads = [AccountAd(*row) for row in zip(*columns, strict=True)]
    last_day = epoch_day_to_date(panel.history.last_complete_day) if ad_rows.has_dates else None
    return AccountState(cast(Level, ad_rows.level), ad_rows.ads, ads, last_day)


def detect_platform_name(ad_frame: pl.DataFrame) -> PlatformName | None:
    """Return the platform of all ads in `AdRows.ads`, if they have one and it has a bulk format."""
    platforms = ad_frame["platform"].drop_nulls().unique().to_list()
    return next((name for name, bulk_format in FORMATS.items() if platforms == [bulk_format.name]), None)


def select_format(account: AccountState, platform: PlatformName | None) -> BulkFormat:
    detected_platform = detect_platform_name(account.ad_frame)
    if (platform := platform or detected_platform) is None:
        raise InputError(Message("bulk.platform_required"))
    if detected_platform and detected_platform != platform:
        log_warning(
            Message("bulk.platform_differs", detected=FORMATS[detected_platform].name, chosen=FORMATS[platform].name)
        )
    return FORMATS[platform]
