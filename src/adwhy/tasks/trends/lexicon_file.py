"""The lexicon as an output file. Users edit it, so it is replaced only while it is exactly as it was written."""

from pathlib import Path
from zlib import crc32

from adwhy.core.files import write_text
from adwhy.core.files.output_kinds import OutputKind


class _UneditedFileKind(OutputKind):
    def matches_file(self, path: Path) -> bool:
        if not super().matches_file(path):
            return False
        first_line, _, text = path.read_text(encoding="utf-8", errors="replace").partition("\n")
        return first_line == _format_checksum(text)


LEXICON_OUTPUT = _UneditedFileKind(".toml", "# Lexicon ")


def write_lexicon(text: str, path: Path) -> None:
    write_text(path, f"{_format_checksum(text)}\n{text}")


def _format_checksum(text: str) -> str:
    return f"{LEXICON_OUTPUT.signature}{crc32(text.encode()):08x}. Once you edit this file, adwhy never replaces it."
