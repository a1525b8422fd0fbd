"""Pages are wholly in the requested language, and show no command-line flag or full path."""

import html
import re
import time

import pytest

from adwhy.core.messages import Message, use_interface, use_language

ENGLISH_SENTENCE_PATTERN = re.compile(r"[A-Za-z']+ [a-z']+ [a-z']+")
OPTION_PATTERN = re.compile(r"(?<![\w-])--[a-z]|`\w+=")
HEADER = "Day,Ad ID,Impressions,Clicks,Spend,Conversions\n"


def upload_file(client, name, content, language="en"):
    return client.put("/files", params={"name": name, "language": language}, content=content)


def get_page_text(client, path, language):
    """Return the text nodes, and the attributes that a script or a screen reader shows, one to a line."""
    page = client.get(path, params={"language": language}).raise_for_status().text
    page = re.sub(r"(?s)<(style|pre)>.*?</\1>", "", page)
    attributes = re.findall(r'(?:aria-label|title|data-confirm|data-invalid|-text)="([^"]*)"', page)
    return html.unescape("\n".join([re.sub(r"<[^>]*>", "\n", page), *attributes]))


def format_message(message, language):
    with use_interface("web"), use_language(language):
        return str(message)


def assert_localized(text, language, workspace_directory):
    assert OPTION_PATTERN.findall(text) == []
    assert str(workspace_directory) not in text
    assert not re.search(r"(exports|creatives|drafts)/", text)
    if language == "ja":
        assert ENGLISH_SENTENCE_PATTERN.findall(text) == []


def assert_page_localized(client, path, workspace_directory):
    for language in ("en", "ja"):
        assert_localized(get_page_text(client, path, language), language, workspace_directory)


def test_pages_are_localized_before_any_upload(empty_client, tmp_path):
    for path in ("/", "/explore", "/week", "/bulk", "/report", "/editor", "/api"):
        assert_page_localized(empty_client, path, tmp_path)


@pytest.mark.parametrize("language", ["en", "ja"])
def test_rejected_upload_error_is_localized(empty_client, tmp_path, language):
    error = upload_file(empty_client, "notes.exe", "text", language).json()["error"]

    assert error == format_message(Message("web.unsupported_file", name="notes.exe"), language)
    assert_localized(error, language, tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty.csv", ""),
        ("damaged.xlsx", "PK\x03\x04\x00"),
        ("damaged.parquet", "PAR1\x00\x01"),
        ("cells.csv", f"{HEADER}2026-01-20,1,many,3,1,1\n"),
    ],
    ids=["empty", "xlsx", "parquet", "invalid_cell"],
)
def test_unreadable_upload_error_is_localized(empty_client, tmp_path, name, content):
    upload_file(empty_client, name, content).raise_for_status()

    assert re.search(f'class="line alert"><span>{name}', empty_client.get("/").text)
    assert_page_localized(empty_client, "/", tmp_path)


def test_ambiguous_date_is_localized_and_names_the_page_control(empty_client, tmp_path):
    upload_file(empty_client, "ads.csv", f"{HEADER}03/04/2026,1,100,3,1,1\n").raise_for_status()

    assert "Choose the order of day and month" in get_page_text(empty_client, "/", "en")
    assert_page_localized(empty_client, "/", tmp_path)


def test_failed_fit_is_localized_after_a_language_switch(empty_client, tmp_path):
    rows = (f"2026-01-{day:02},{ad},100,3,1,1\n" for day in range(1, 29) for ad in range(3))
    upload_file(empty_client, "ads.csv", HEADER + "".join(rows)).raise_for_status()
    empty_client.patch("/choices", json={"target_roas": 2}).raise_for_status()
    empty_client.post("/fit", params={"language": "en"}).raise_for_status()
    while (status := empty_client.get("/fit", params={"language": "ja"}).json())["state"] == "running":
        assert not status["step"].isascii()
        time.sleep(0.2)

    assert status["state"] == "failed"
    assert status["message"] in get_page_text(empty_client, "/", "ja")
    assert "no revenue column" in empty_client.get("/fit", params={"language": "en"}).json()["message"]
    assert_page_localized(empty_client, "/", tmp_path)
