"""The classification of failed API requests, which decides what is retried."""

from typing import Literal

FailureKind = Literal["transient", "throttled", "unauthorized", "too_large", "rejected"]
"""`transient` and `throttled` are retried as they are. `too_large` needs a smaller request, `unauthorized` another
token, and `rejected`, an invalid request or a missing permission, fails every time."""


class ApiError(Exception):
    """A request failed. `cause` is the platform's or the transport's message."""

    def __init__(self, kind: FailureKind, cause: str, retry_after_seconds: float = 0) -> None:
        super().__init__(kind)  # Until the client has redacted `cause`, it must not appear in a traceback.
        self.kind, self.cause, self.retry_after_seconds = kind, cause, retry_after_seconds


def classify_status_code(status_code: int) -> FailureKind:
    if status_code in (408, 500, 502, 503, 504) or 200 <= status_code < 300:
        return "transient"
    kind_by_status_code: dict[int, FailureKind] = {401: "unauthorized", 429: "throttled"}
    return kind_by_status_code.get(status_code, "rejected")
