"""Kinds of output file, each with the signature that tells an earlier output from a user's own file."""

import re
from dataclasses import dataclass
from pathlib import Path

_SIGNATURE_BYTE_COUNT = 1 << 20


@dataclass(frozen=True)
class OutputKind:
    """A kind of output file, and how to recognize an earlier one."""

    suffix: str
    signature: str
    """A regular expression that matches at the start of the file."""

    def matches_file(self, path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(self.signature, file.read(_SIGNATURE_BYTE_COUNT).decode(errors="replace")))


def define_csv_kind(*column_patterns: str, excluded_pattern: str | None = None) -> OutputKind:
    """A CSV output starts with a byte order mark, and its header has a column that matches each pattern."""
    any_columns = r'(?:(?:"[^"]*")*+[^,"\n]*+,)*?'
    lookaheads = [rf"(?={any_columns}(?:{pattern})[,\r\n])" for pattern in column_patterns]
    lookaheads += [rf"(?!{any_columns}(?:{excluded_pattern})[,\r\n])"] if excluded_pattern else []
    return OutputKind(".csv", "\ufeff" + "".join(lookaheads))


def define_json_kind(suffix: str, *key_patterns: str) -> OutputKind:
    """The first line is an object that has a key matching each pattern."""
    return OutputKind(suffix, r"\{" + "".join(rf'(?=.*"(?:{pattern})": )' for pattern in key_patterns))


_AD_ACTIONS_OUTPUT = define_csv_kind("ad", "action", "stop_7d|expected_cpa")
_AD_TOTALS_OUTPUT = define_csv_kind("ad,campaign,currency", excluded_pattern="(?i:day|date)")
_CONTENT_SECURITY_POLICY_PATTERN = re.escape(
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
)

ADS_OUTPUT = OutputKind(".csv", f"{_AD_ACTIONS_OUTPUT.signature}|{_AD_TOTALS_OUTPUT.signature}")
HTML_PAGE_OUTPUT = OutputKind(".html", rf"\s*<!doctype html>(?s:.{{,300}}){_CONTENT_SECURITY_POLICY_PATTERN}")
