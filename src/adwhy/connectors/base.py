"""The `Connector` base class, which each platform's module implements."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import ClassVar, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import httpx2
import polars as pl

from adwhy.connectors.api_client import ApiClient
from adwhy.connectors.credentials import Credentials
from adwhy.connectors.date_ranges import DateRange
from adwhy.connectors.errors import ApiError
from adwhy.core.messages import Message
from adwhy.readers.formats.api_responses import JsonObject

Item = TypeVar("Item")

PICTURE_KEY, PICTURE_URL = "picture_key", "picture_url"
"""Temporary columns of the ads' attributes. URLs expire, so the key says whether a picture is already stored."""


@dataclass(frozen=True)
class ConnectorSettings:
    account: str
    """The ID, as digits."""
    base_url: httpx2.URL
    is_base_url_explicit: bool
    api_version: str | None
    token_variable: str | None
    manager: str | None


class Connector(ABC):
    """Reads one account. Frames have the headers of an export, so that the file reader's vocabulary applies."""

    name: ClassVar[str]
    """The `name` in `data/platforms/`."""
    default_base_url: ClassVar[str]
    default_api_version: ClassVar[str]
    version_path_prefix: ClassVar[str] = ""
    picture_domains: ClassVar[tuple[str, ...]]
    key_headers: ClassVar[tuple[str, ...]] = ("Ad ID",)
    """The columns that identify an ad."""
    budget_headers: ClassVar[tuple[str, ...]]
    restatement_day_count: ClassVar[int] = 28
    max_history_day_count: ClassVar[int | None] = None

    def __init__(self, settings: ConnectorSettings, http_client: httpx2.Client, credentials: Credentials) -> None:
        self.settings, self.credentials = settings, credentials
        self.client = ApiClient(http_client, credentials, self.classify_error)
        self.notices: list[Message] = []
        self.currency: str | None = None
        self.time_zone: str | None = None
        self._rejected_fields: set[str] = set()
        self.api_url = str(settings.base_url)
        if not re.search(r"/v\d[\d.]*$", settings.base_url.path):
            version = settings.api_version or self.default_api_version
            self.api_url += f"{self.version_path_prefix}/v{version.removeprefix('v')}"

    @staticmethod
    @abstractmethod
    def classify_error(response: httpx2.Response) -> ApiError | None: ...

    @abstractmethod
    def authenticate(self) -> None:
        """Give `client` the token."""

    @abstractmethod
    def fetch_account(self) -> None:
        """Set `currency` and `time_zone`."""

    @abstractmethod
    def fetch_rows(self, date_range: DateRange) -> pl.DataFrame:
        """Return every ad's row for each day of `date_range`, or raise `ApiError`. The result is never partial."""

    @abstractmethod
    def fetch_attributes(self, ad_ids: Collection[str]) -> pl.DataFrame:
        """Return the current status, copy, budgets and picture URL of at least those of `ad_ids` that still exist.

        A column is absent if its endpoint failed.
        """

    def get_current_time(self) -> datetime:
        """Return the time in the account's time zone, or in the local one if that is unknown."""
        try:
            return datetime.now(ZoneInfo(self.time_zone or ""))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return datetime.now().astimezone()

    @contextmanager
    def tolerate_failure(self, subject: str) -> Iterator[None]:
        """Turn the failure of an optional endpoint into a notice. `subject` is a suffix of `connectors.subject_`."""
        try:
            yield
        except ApiError as error:
            if error.kind == "unauthorized":
                raise
            self.add_failure_notice(subject, error)

    def add_failure_notice(self, subject: str, error: ApiError) -> None:
        subject_message = Message(f"connectors.subject_{subject}")
        if all(notice.parameters.get("subject") != subject_message for notice in self.notices):
            self.notices.append(
                Message("connectors.endpoint_failed", platform=self.name, subject=subject_message, cause=error.cause)
            )

    def request_supported_fields(self, optional_fields: Iterable[str], request: Callable[[list[str]], Item]) -> Item:
        """Call `request` with `optional_fields`, less those that the API rejects, since one fails a whole request.

        If an error about fields names none of them, all are dropped. They stay dropped only once a request succeeds.
        """
        fields = [field for field in optional_fields if field not in self._rejected_fields]
        rejected_fields: list[str] = []
        first_error = None
        while True:
            try:
                result = request(fields)
                break
            except ApiError as error:
                words = re.findall(r"\w+(?:\.\w+)*", error.cause)
                named_fields = [field for field in fields if field in words]
                is_about_fields = named_fields or re.search(r"(?i)field|metric", error.cause)
                if error.kind != "rejected" or not fields or not is_about_fields:
                    raise
                first_error = first_error or error
                rejected_fields += named_fields or fields
                fields = [field for field in fields if field not in rejected_fields]
        if first_error:
            self._rejected_fields.update(rejected_fields)
            cause = first_error.cause
            self.notices.append(
                Message("connectors.fields_rejected", platform=self.name, fields=rejected_fields, cause=cause)
            )
        return result


def list_budget_headers(ad_set_term: str) -> tuple[str, ...]:
    return tuple(f"{level} {period} budget" for level in (ad_set_term, "Campaign") for period in ("daily", "lifetime"))


def iterate_batches(items: Iterable[Item], batch_size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, batch_size)):
        yield batch


def build_attribute_frame(attributes: Iterable[Mapping[str, object]]) -> pl.DataFrame:
    """Build a frame of text. A key that no ad has gives no column."""
    rows = [
        # A platform that truncates a text can leave half of a surrogate pair, which UTF-8 cannot encode.
        {
            header: None if value is None else str(value).encode(errors="replace").decode()
            for header, value in row.items()
        }
        for row in attributes
    ]
    return pl.DataFrame(rows, schema=dict.fromkeys((header for row in rows for header in row), pl.String))


def index_records(records: Iterable[JsonObject], id_key: str) -> dict[str, JsonObject]:
    return {str(record[id_key]): record for record in records if record.get(id_key)}
