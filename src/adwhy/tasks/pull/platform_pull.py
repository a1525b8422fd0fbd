"""The pull of a platform's account: date range by date range, oldest first, and then the ads' attributes."""

from dataclasses import dataclass, field
from datetime import date, timedelta

import httpx2
import polars as pl

from adwhy.connectors.api_client import open_http_client, parse_base_url
from adwhy.connectors.base import PICTURE_KEY, PICTURE_URL, Connector, ConnectorSettings
from adwhy.connectors.credentials import Credentials
from adwhy.connectors.date_ranges import DateRange, list_pending_days, select_first_range
from adwhy.connectors.errors import ApiError
from adwhy.connectors.pictures import PictureDownloader
from adwhy.connectors.registry import CONNECTOR_TYPES
from adwhy.connectors.row_frames import DAY_HEADER
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.progress import track_progress
from adwhy.readers.stores.writing import add_pulled_rows
from adwhy.store import Account, AccountStore
from adwhy.tasks.pull.config import PullConfig
from adwhy.tasks.pull.results import PullSummary

_DEFAULT_DAY_COUNT = 365
_MAX_RANGE_DAY_COUNT = 30
"""TikTok's limit. It also bounds the work that a failure loses."""
_FIRST_RANGE_DAY_COUNT, _TARGET_RANGE_ROW_COUNT = 7, 100_000
"""A short first range shows the account's size, and later ones get about this many rows, which bounds memory."""
_IMAGE_HEADER = "Image"


def pull_platform(config: PullConfig) -> PullSummary:
    assert config.account
    connector_type, credentials = CONNECTOR_TYPES[config.platform], Credentials()
    base_url = parse_base_url(connector_type.default_base_url if config.base_url is None else config.base_url)
    settings = ConnectorSettings(
        config.account, base_url, bool(config.base_url), config.api_version, config.token_variable, config.manager
    )
    with open_http_client(base_url, credentials) as http_client:
        pull = _PlatformPull(config, connector_type(settings, http_client, credentials), http_client)
        try:
            return pull.run_pull()
        except ApiError as error:
            message = pull.describe_failure(error)
    raise InputError(message)


@dataclass
class _PlatformPull:
    config: PullConfig
    connector: Connector
    http_client: httpx2.Client
    stored_ranges: list[DateRange] = field(default_factory=list)
    ad_ids: set[str] = field(default_factory=set)
    row_count: int = 0

    @property
    def account(self) -> Account:
        return Account(self.connector.name, self.connector.settings.account)

    def run_pull(self) -> PullSummary:
        connector, config = self.connector, self.config
        assert config.store
        connector.authenticate()
        try:
            connector.fetch_account()
        except ApiError as error:
            if error.kind in ("unauthorized", "throttled"):  # The request for rows would fail alike.
                raise
            connector.add_failure_notice("account", error)
        store = AccountStore.create(config.store)
        self._pull_days(store, self._list_pending_days(store))
        picture_count = self._pull_attributes(store)
        first_day, last_day = (
            (self.stored_ranges[0].first_day, self.stored_ranges[-1].last_day) if self.stored_ranges else (None, None)
        )
        return PullSummary(
            *self.account,
            config.store,
            first_day,
            last_day,
            self.row_count,
            len(self.ad_ids),
            picture_count,
            tuple(connector.notices),
        )

    def _list_pending_days(self, store: AccountStore) -> list[date]:
        connector, config = self.connector, self.config
        pulled_ranges = [
            (DateRange(item.first_day, item.last_day), item.pulled_at.date())
            for item in store.list_pulled_ranges(self.account)
        ]
        yesterday = connector.get_current_time().date() - timedelta(1)
        last_day = min(config.until or yesterday, yesterday)  # Today's figures are partial.
        default_first_day = last_day - timedelta(_DEFAULT_DAY_COUNT - 1)
        first_day = config.since or min((item.first_day for item, _ in pulled_ranges), default=default_first_day)
        if connector.max_history_day_count and (yesterday - first_day).days >= connector.max_history_day_count:
            first_day = yesterday - timedelta(connector.max_history_day_count - 1)
            if config.since:
                connector.notices.append(Message("pull.history_limited", platform=connector.name, first_day=first_day))
        if first_day > last_day:
            raise InputError(Message("pull.empty_period", first_day=first_day, last_day=last_day))
        stored_last_day = max((item.last_day for item, _ in pulled_ranges), default=first_day)
        if (gap_start := stored_last_day + timedelta(1)) < first_day:
            connector.notices.append(Message("pull.gap", first_day=gap_start, last_day=first_day - timedelta(1)))
        reread_day_count = connector.restatement_day_count if config.reread_days is None else config.reread_days
        last_row_day = store.list_pulled_ads(self.account, ["Ad ID"]).select(pl.max("last_day")).item()
        return list_pending_days(DateRange(first_day, last_day), pulled_ranges, last_row_day, reread_day_count)

    def _pull_days(self, store: AccountStore, days: list[date]) -> None:
        """Store each range in one transaction, once all of its pages have arrived."""
        max_day_count, next_day_count = _MAX_RANGE_DAY_COUNT, _FIRST_RANGE_DAY_COUNT
        with track_progress(Message("pull.reading_days", platform=self.connector.name), len(days)) as advance:
            while days:
                date_range = select_first_range(days, min(next_day_count, max_day_count))
                try:
                    rows = self._fetch_rows(date_range)
                except ApiError as error:
                    if error.kind != "too_large" or date_range.day_count == 1:
                        raise
                    max_day_count = date_range.day_count // 2
                    continue
                add_pulled_rows(store, self.account, rows, *date_range, pulled_at=self.connector.get_current_time())
                self.stored_ranges.append(date_range)
                self.ad_ids.update(rows["Ad ID"].drop_nulls().unique())
                self.row_count += len(rows)
                next_day_count = max(1, date_range.day_count * _TARGET_RANGE_ROW_COUNT // max(len(rows), 1))
                days = days[date_range.day_count :]
                advance(date_range.day_count)

    def _fetch_rows(self, date_range: DateRange) -> pl.DataFrame:
        rows = self.connector.fetch_rows(date_range).filter(pl.col(DAY_HEADER).is_between(*date_range))
        # A page boundary that shifts while the platform updates its figures repeats a row.
        is_last = rows.select(pl.struct(DAY_HEADER, *self.connector.key_headers).is_last_distinct()).to_series()
        rows = rows if is_last.all() else rows.filter(is_last)
        self.connector.currency = self.connector.currency or next(iter(rows["Currency"].drop_nulls()), None)
        return rows.with_columns(pl.col("Currency").fill_null(pl.lit(self.connector.currency, pl.String)))

    def _pull_attributes(self, store: AccountStore) -> int:
        """Return the number of ads that have a picture."""
        key_headers = list(self.connector.key_headers)
        if (ads := store.list_pulled_ads(self.account, key_headers).select(key_headers).drop_nulls()).is_empty():
            return 0
        try:
            attributes = self.connector.fetch_attributes(set(ads["Ad ID"]))
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # A response of an unknown shape.
            self.connector.add_failure_notice(
                "ads", ApiError("rejected", f"unexpected response ({type(error).__name__})")
            )
            attributes = pl.DataFrame()
        if not {*self.connector.budget_headers} <= {*attributes.columns}:
            # A bulk file is computed from the budgets, so outdated ones must not pass for current.
            unknown_budgets = dict.fromkeys(self.connector.budget_headers, pl.lit(None, pl.String))
            store.update_ad_attributes(self.account, ads.with_columns(**unknown_budgets), key_headers)
        if not {*key_headers} <= {*attributes.columns}:
            return 0
        attributes = attributes.join(ads, on=key_headers, how="semi").unique(key_headers, maintain_order=True)
        images = self._download_pictures(store, attributes)
        attributes = attributes.drop(PICTURE_KEY, PICTURE_URL, strict=False).hstack([images] if images.count() else [])
        store.update_ad_attributes(self.account, attributes, key_headers, _IMAGE_HEADER if images.count() else None)
        return images.count()

    def _download_pictures(self, store: AccountStore, attributes: pl.DataFrame) -> pl.Series:
        """Return each ad's picture, as a path relative to the store."""
        if not self.config.pictures or PICTURE_KEY not in attributes:
            return pl.Series(_IMAGE_HEADER, dtype=pl.String)
        url_by_key = dict(attributes.select(PICTURE_KEY, PICTURE_URL).drop_nulls(PICTURE_KEY).iter_rows())
        downloader = PictureDownloader(self.connector, self.http_client, store.picture_directory)
        cells = {
            key: f"{path.parent.name}/{path.name}" for key, path in downloader.download_pictures(url_by_key).items()
        }
        return pl.Series(_IMAGE_HEADER, [cells.get(key) for key in attributes[PICTURE_KEY]], pl.String)

    def describe_failure(self, error: ApiError) -> Message:
        progress = (
            Message("pull.progress_kept", last_day=self.stored_ranges[-1].last_day)
            if self.stored_ranges
            else Message("pull.progress_none")
        )
        return Message(
            f"pull.failed_{error.kind}",
            platform=self.connector.name,
            account=self.config.account,
            cause=error.cause,
            progress=progress,
            variable=self.config.token_variable or f"ADWHY_{self.config.platform.upper()}_TOKEN",
        )
