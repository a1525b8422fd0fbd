"""Decompression of gzip files and zip archives."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, BinaryIO

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.readers import limits

ZIP_SIGNATURE = b"PK\x03\x04"
_GZIP_SIGNATURE = b"\x1f\x8b"
_ENCRYPTED_FLAG = 1
_SAMPLE_BYTE_COUNT, _MAX_LINE_BYTE_COUNT = 2**22, 2**16


def decompress_content(path: Path, content: bytes) -> bytes:
    """Return the one file in a gzip or zip archive, and any other content unchanged. A workbook stays a zip."""
    max_size = min(limits.MAX_BYTE_COUNT, limits.compute_max_decompressed_size(len(content)))
    if content.startswith(_GZIP_SIGNATURE):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(max_size + 1)
        limits.check_size_limit(path, len(content), max_size, "decompressed_bytes")
    if not content.startswith(ZIP_SIGNATURE):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        total_size = sum(member.file_size for member in archive.infolist())
        limits.check_size_limit(path, total_size, max_size, "decompressed_bytes")
        member = _find_table_member(path, archive)
        return archive.read(member) if member else content


def _find_table_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    """Return the archive's only file, or None for a workbook."""
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None
    if len(names) != 1 or archive.getinfo(names[0]).flag_bits & _ENCRYPTED_FLAG or names[0].endswith((".xlsx", ".zip")):
        raise InputError(Message("readers.unsupported_archive", source=path))
    return archive.getinfo(names[0])


def _open_decompressed_stream(path: Path, file: BinaryIO) -> IO[bytes] | gzip.GzipFile:
    signature = file.read(len(ZIP_SIGNATURE))
    file.seek(0)
    if signature.startswith(_GZIP_SIGNATURE):
        return gzip.GzipFile(fileobj=file)
    if signature == ZIP_SIGNATURE and (member := _find_table_member(path, archive := zipfile.ZipFile(file))):
        return archive.open(member)
    file.seek(0)
    return file


def iterate_decompressed_blocks(path: Path, block_size: int) -> Iterator[bytes]:
    """Yield what `decompress_content` returns for a regular file, in blocks of about `block_size` bytes.

    A block ends with a line if it can, so that encoding detection sees no partial character.
    """
    size, max_size = 0, limits.compute_max_decompressed_size(path.stat().st_size)
    with path.open("rb") as file:
        stream = _open_decompressed_stream(path, file)
        while block := stream.read(block_size) + stream.readline(_MAX_LINE_BYTE_COUNT):
            limits.check_size_limit(path, size := size + len(block), max_size, "decompressed_bytes")
            yield block


def estimate_decompressed_size(path: Path) -> float:
    """Extrapolate from the compression ratio of the file's start, since gzip records its size modulo 4 GiB."""
    with path.open("rb") as file:
        if (stream := _open_decompressed_stream(path, file)) is file:
            return path.stat().st_size
        start_offset, sample_size = file.tell(), len(stream.read(_SAMPLE_BYTE_COUNT))
        return path.stat().st_size * sample_size / max(file.tell() - start_offset, 1)
