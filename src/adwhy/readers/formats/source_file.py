"""A file's content, and the protocol that each file format implements to read it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers.config import ReaderConfig
from adwhy.readers.formats.encoding import transcode_blocks
from adwhy.readers.formats.grid import Grid


@dataclass(frozen=True)
class SourceFile:
    path: Path
    content: bytes
    """After decompression."""
    reader_config: ReaderConfig
    vocabulary: HeaderVocabulary
    is_truncated: bool = False
    """Whether `content` is only the start of the file, from which its format is recognized."""

    @cached_property
    def utf8_content(self) -> bytes:
        """The content of a text file as UTF-8. For a binary file this raises `InputError`."""
        return b"".join(transcode_blocks(self.path, [self.content], self.reader_config, is_truncated=self.is_truncated))


class Reader(Protocol):
    """A module that reads one file format. It is listed in `sources.READERS`."""

    def matches_source(self, source: SourceFile) -> bool:
        """Return whether the content has this format. The extension is ignored, since downloads are often misnamed."""

    def read_grid(self, source: SourceFile) -> Grid: ...
