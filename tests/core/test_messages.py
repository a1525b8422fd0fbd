from pathlib import Path

import pytest

from adwhy.core.catalogs import register_catalogs
from adwhy.core.messages import Message, use_interface, use_language

ABSOLUTE_PATH = Path("/clients/acme/ads.csv").absolute()

register_catalogs(
    "example",
    {
        "en": {
            "ads": "{count:,} {count:plural:ad|ads} in {names!r:or}",
            "nested": "Because {reason}",
            "file": "{path}",
            "options": "{option:day_order} {option:method={method}} {option:terms=False} {command:inspect}",
            "fix": {"text": "Bad.", "hint": "Give {option:sheet}.", "web_hint": "Choose a sheet."},
            "neutral_fix": {"text": "Bad.", "hint": "Export it again."},
        },
        "ja": {"ads": "{names!r:or}の広告{count:,}件", "nested": "理由: {reason}"},
    },
)


def format_message(message, interface="python", language="en"):
    with use_interface(interface), use_language(language):
        return str(message)


def test_message_formats_plurals_and_lists():
    assert str(Message("example.ads", count=1, names=["a"])) == "1 ad in 'a'"
    assert str(Message("example.ads", count=1200, names=["a", "b"])) == "1,200 ads in 'a' or 'b'"


def test_nested_message_uses_current_language():
    message = Message("example.nested", reason=Message("example.ads", count=2, names=["a", "b"]))
    assert format_message(message, language="ja") == "理由: 'a'または'b'の広告2件"


def test_parameter_is_never_read_as_template():
    assert str(Message("example.nested", reason="{0.__class__} {option:x}")) == "Because {0.__class__} {option:x}"


@pytest.mark.parametrize(
    ("interface", "expected"),
    [
        ("cli", "--day-order --method nid --no-terms `adwhy inspect`"),
        ("python", "`day_order` `method='nid'` `terms=False` `adwhy.inspect`"),
    ],
)
def test_options_are_spelled_for_interface(interface, expected):
    assert format_message(Message("example.options", method="nid"), interface) == expected


@pytest.mark.parametrize(
    ("interface", "expected"),
    [
        ("cli", "Bad. Give --sheet."),
        ("python", "Bad. Give `sheet`."),
        ("web", "Bad. Choose a sheet."),
        ("report", "Bad."),
    ],
)
def test_hint_fits_interface(interface, expected):
    assert format_message(Message("example.fix"), interface) == expected
    assert format_message(Message("example.neutral_fix"), interface) == "Bad. Export it again."


@pytest.mark.parametrize(
    ("interface", "expected_absolute", "expected_relative"),
    [
        ("cli", str(ABSOLUTE_PATH), "acme/ads.csv"),
        ("python", "ads.csv", "acme/ads.csv"),
        ("web", "ads.csv", "ads.csv"),
        ("report", "ads.csv", "ads.csv"),
    ],
)
def test_only_cli_shows_absolute_path(interface, expected_absolute, expected_relative):
    assert format_message(Message("example.file", path=ABSOLUTE_PATH), interface) == expected_absolute
    assert Path(format_message(Message("example.file", path=Path("acme/ads.csv")), interface)) == Path(
        expected_relative
    )
