"""The reader that rejects PDF, HTML and XML files, such as a login page that was saved in place of a report."""

import re

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.readers.formats.grid import Grid
from adwhy.readers.formats.source_file import SourceFile

_DOCUMENT_START_PATTERN = re.compile(rb"(?i)\s*(%PDF|<!doctype|<html|<\?xml)")


def matches_source(source: SourceFile) -> bool:
    return source.content.startswith(b"%PDF") or bool(_DOCUMENT_START_PATTERN.match(source.utf8_content))


def read_grid(source: SourceFile) -> Grid:
    raise InputError(Message("readers.document_not_table", source=source.path))
