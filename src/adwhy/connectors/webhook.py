"""Post a JSON message to an address that the user names. The address is a secret, so no error or log holds it."""

from typing import Any

import httpx2

from adwhy.connectors.api_client import has_safe_scheme, open_http_client
from adwhy.connectors.credentials import Credentials
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning

_TIMEOUT_SECONDS = 20


def parse_webhook_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        raise InputError(Message("connectors.invalid_webhook")) from None
    if not has_safe_scheme(url):
        raise InputError(Message("connectors.invalid_webhook"))
    return url


def post_message(url: httpx2.URL, message: dict[str, Any]) -> None:
    """Log a warning if the message is not accepted, so that the caller's own output is not lost."""
    credentials = Credentials()
    credentials.register_secret(str(url))
    with open_http_client(url, credentials) as client:
        try:
            response = client.post(url, json=message, timeout=_TIMEOUT_SECONDS)
            cause = None if response.is_success else f"HTTP {response.status_code}"
        except httpx2.HTTPError as error:
            cause = type(error).__name__
    if cause:
        log_warning(Message("connectors.webhook_failed", host=url.host, cause=cause))
