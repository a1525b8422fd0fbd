"""Read a report's page as text."""

import base64
import re
from html import unescape

import polars as pl


def strip_tags(markup):
    return " ".join(unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", markup)).split())


def extract_section_texts(page):
    """Return each section's visible text, by its anchor."""
    return {
        anchor: strip_tags(body) for anchor, body in re.findall(r'(?s)<section id="(\w+)"[^>]*>(.*?)</section>', page)
    }


def read_embedded_csv(page):
    return pl.read_csv(base64.b64decode(re.search(r'text/csv;base64,([^"]*)', page)[1]))
