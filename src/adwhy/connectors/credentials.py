"""Secrets from the environment or the system's keyring, and their removal from text."""

import os
import re
from urllib.parse import quote, quote_plus

from adwhy.core.errors import InputError
from adwhy.core.messages import Message

KEYRING_SERVICE = "adwhy"
_REDACTED_TEXT = "[redacted]"


class Credentials:
    """Reads the secrets of one pull, and remembers them for `redact_text`. Its `repr` shows none."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._uses_keyring = False

    def require_secret(self, *variables: str) -> str:
        """Return the first of `variables` that the environment has, else the first that the keyring has."""
        if secret := next(filter(None, map(_read_environment, variables)), None):
            return self.register_secret(secret)
        self._uses_keyring = True
        if secret := next(filter(None, map(_read_keyring, variables)), None):
            return self.register_secret(secret)
        raise InputError(Message("connectors.missing_secret", variable=variables[0]))

    def require_token(self, *variables: str) -> str:
        """Like `require_secret`, for a value that is sent in an HTTP header or query."""
        token = self.require_secret(*variables)
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(Message("connectors.malformed_token", variable=variables[0]))
        return token

    def find_token(self, variable: str) -> str | None:
        """Return an optional token. The keyring, which may prompt, is read only if it is already in use."""
        is_set = _read_environment(variable) or (self._uses_keyring and _read_keyring(variable))
        return self.require_token(variable) if is_set else None

    def register_secret(self, secret: str) -> str:
        self._secrets |= {secret, quote(secret, safe=""), quote_plus(secret)} - {""}
        return secret

    def redact_text(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, _REDACTED_TEXT)
        return text


def _read_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _read_keyring(variable: str) -> str:
    """Return the empty string if the keyring extra is not installed, or the system's keyring is absent or locked."""
    try:
        import keyring
    except ImportError:
        return ""
    try:
        return (keyring.get_password(KEYRING_SERVICE, variable) or "").strip()
    except keyring.errors.KeyringError:
        return ""
