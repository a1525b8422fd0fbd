"""Decoding of a file's bytes, with the encoding that the user gives or that chardet detects."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.readers.config import ReaderConfig

_UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY_ENCODINGS = ["cp932", "euc-jp", "cp949", "gb18030", "big5", "cp1252"]
_NON_ASCII_WORD_PATTERN = re.compile(rb'[\x80-\xff][^\n\t,;" ]*')
_MAX_SAMPLE_WORD_COUNT = 20_000


def transcode_blocks(
    path: Path, blocks: Iterable[bytes], reader_config: ReaderConfig, *, is_truncated: bool = False
) -> Iterator[bytes]:
    """Yield a file's consecutive `blocks` as UTF-8. With `is_truncated`, the last may end inside a character."""
    decoder, encoding = None, None
    has_explicit_encoding = reader_config.encoding or reader_config.get_file_encoding(path)
    try:
        for index, block in enumerate(blocks):
            is_plain = block.isascii() and b"\0" not in block
            if decoder is None and (not is_plain or has_explicit_encoding):
                b"".decode(encoding := _detect_encoding(path, block, reader_config))  # Rejects codecs such as zlib.
                decoder = codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(block).removeprefix("" if index else "\ufeff").encode() if decoder else block
        if decoder and not is_truncated:
            decoder.decode(b"", final=True)
    except (LookupError, UnicodeError) as error:
        message = Message("readers.decoding_failed", source=path, encoding=encoding, cause=str(error))
        raise InputError(message) from error


def _detect_encoding(path: Path, content: bytes, reader_config: ReaderConfig) -> str:
    """An encoding given for all files replaces only the legacy candidates, not the Unicode ones."""
    import chardet  # Imported lazily, since ASCII content needs no decoding.

    # ASCII headers and numbers would outvote a few Japanese names. Content with NULs, as in UTF-16, stays whole.
    words = islice(_NON_ASCII_WORD_PATTERN.finditer(b"" if content.isascii() else content), _MAX_SAMPLE_WORD_COUNT)
    detected_encoding = chardet.detect(
        content if b"\0" in content else b" ".join(dict.fromkeys(word[0] for word in words)),
        include_encodings=_UNICODE_ENCODINGS + ([] if reader_config.encoding else _LEGACY_ENCODINGS),
        no_match_encoding=None if reader_config.encoding else "cp1252",
        empty_input_encoding=None if reader_config.encoding else "utf-8",
        compat_names=False,
    )["encoding"]
    if not (encoding := reader_config.get_file_encoding(path) or detected_encoding or reader_config.encoding):
        raise InputError(Message("readers.unknown_encoding", source=path))
    return encoding
