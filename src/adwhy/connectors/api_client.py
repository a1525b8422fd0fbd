"""An HTTP client for one API: it retries, keeps to one host, and lets no secret into an error or a log."""

import json
import logging
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from time import sleep
from typing import Any, NamedTuple, TypeVar

import httpx2
from polars.exceptions import PolarsError
from tenacity import RetryCallState, Retrying, retry_if_exception

from adwhy.connectors.credentials import Credentials
from adwhy.connectors.errors import ApiError, classify_status_code
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning

Result = TypeVar("Result")

_TIMEOUT = httpx2.Timeout(300, connect=20)
_MAX_ATTEMPT_COUNT = 5
_MAX_TOTAL_WAIT_SECONDS = 900
"""For one request. TikTok lifts a rate limit after five minutes; a longer block is left to the next pull."""
_MIN_ANNOUNCED_WAIT_SECONDS = 10
_MAX_CAUSE_LENGTH = 300


class JsonResponse(NamedTuple):
    body: Any
    headers: Mapping[str, str]


ErrorClassifier = Callable[[httpx2.Response], ApiError | None]
"""Returns the error that a response reports, if any."""
Decoder = Callable[[bytes], Any]


def parse_base_url(text: str) -> httpx2.URL:
    """Accept HTTPS, or HTTP on the loopback interface, where a token does not cross a network."""
    try:
        url = httpx2.URL(text.strip().rstrip("/"))
    except httpx2.InvalidURL:
        raise InputError(Message("connectors.invalid_base_url")) from None
    if not has_safe_scheme(url) or url.userinfo or url.query:
        raise InputError(Message("connectors.invalid_base_url"))
    return url


def has_safe_scheme(url: httpx2.URL) -> bool:
    return bool(url.host) and (url.scheme == "https" or (url.scheme == "http" and _is_loopback_host(url.host)))


def _is_loopback_host(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def open_http_client(base_url: httpx2.URL, credentials: Credentials) -> Iterator[httpx2.Client]:
    """Yield a client that follows no redirect. Logs are redacted, since httpx logs URLs with Meta's token."""

    def redact_record(record: logging.LogRecord) -> bool:
        record.msg, record.args = credentials.redact_text(record.getMessage()), None
        return True

    loggers = [logging.getLogger(name) for name in (httpx2.__name__, "httpcore2.http11")]
    for logger in loggers:
        logger.addFilter(redact_record)
    try:
        # A proxy from the environment would receive a plain HTTP request, token included.
        with httpx2.Client(timeout=_TIMEOUT, trust_env=base_url.scheme == "https") as client:
            yield client
    finally:
        for logger in loggers:
            logger.removeFilter(redact_record)


def wait_seconds(seconds: float) -> None:
    sleep(seconds)


def call_with_retries(function: Callable[[], Result]) -> Result:
    """Repeat `function` after a transient or throttled `ApiError`, with exponential backoff from one second."""
    is_retryable = retry_if_exception(
        lambda error: isinstance(error, ApiError) and error.kind in ("transient", "throttled")
    )
    retrying = Retrying(
        sleep=wait_seconds,
        retry=is_retryable,
        wait=_compute_wait_seconds,
        stop=_should_stop_retrying,
        before_sleep=_announce_long_wait,
        reraise=True,
    )
    return retrying(function)


def _get_last_error(state: RetryCallState) -> ApiError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ApiError)
    return error


def _compute_wait_seconds(state: RetryCallState) -> float:
    return max(2.0 ** (state.attempt_number - 1), _get_last_error(state).retry_after_seconds)


def _should_stop_retrying(state: RetryCallState) -> bool:
    is_exhausted = _get_last_error(state).kind == "transient" and state.attempt_number >= _MAX_ATTEMPT_COUNT
    return is_exhausted or state.idle_for + state.upcoming_sleep > _MAX_TOTAL_WAIT_SECONDS


def _announce_long_wait(state: RetryCallState) -> None:
    if state.upcoming_sleep >= _MIN_ANNOUNCED_WAIT_SECONDS:
        log_warning(Message("connectors.waiting", seconds=state.upcoming_sleep, cause=_get_last_error(state).cause))


class ApiClient:
    """Sends requests to URLs that the connector builds. It never follows a URL from a response."""

    def __init__(self, http_client: httpx2.Client, credentials: Credentials, classify_error: ErrorClassifier) -> None:
        self._http_client, self._credentials, self._classify_error = http_client, credentials, classify_error
        self.auth_headers: dict[str, str] = {}
        self.auth_parameters: dict[str, str] = {}

    def request_json(
        self, method: str, url: str, parameters: Mapping[str, Any] = {}, decode: Decoder = json.loads, **body: Any
    ) -> JsonResponse:
        """Return a successful response, or raise a redacted `ApiError`.

        A list or dict in `parameters` is sent as JSON. `body` is httpx's `json` or `data`.
        """
        query = {name: json.dumps(item) if isinstance(item, list | dict) else item for name, item in parameters.items()}

        def attempt_request() -> JsonResponse:
            outcome = self._send_request(method, url, query, body, decode)
            if isinstance(outcome, ApiError):  # Raised here, so that no unredacted exception is its context.
                cause = " ".join(self._credentials.redact_text(outcome.cause).split())[:_MAX_CAUSE_LENGTH]
                raise ApiError(outcome.kind, cause, outcome.retry_after_seconds)
            return outcome

        return call_with_retries(attempt_request)

    def _send_request(
        self, method: str, url: str, query: dict[str, Any], body: dict[str, Any], decode: Decoder
    ) -> JsonResponse | ApiError:
        try:
            response = self._http_client.request(
                method, url, params=query | self.auth_parameters, headers=self.auth_headers, **body
            )
        except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as transport_error:
            return ApiError("transient", f"{type(transport_error).__name__}: {transport_error}")
        status_code = response.status_code
        try:
            if (error := self._classify_error(response)) is None and response.is_success:
                return JsonResponse(decode(response.content), response.headers)
        except (ValueError, LookupError, TypeError, AttributeError, PolarsError):  # Truncated, or a gateway's page.
            error = None
        error = error or ApiError(classify_status_code(status_code), f"HTTP {status_code}, without a valid response")
        if (retry_after := response.headers.get("retry-after", "")).isdecimal():
            error.retry_after_seconds = max(error.retry_after_seconds, int(retry_after))
        return error
