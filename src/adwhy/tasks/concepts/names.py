"""Reduce an ad's name to its concept, by removing what differs between copies, versions and sizes."""

import re
import unicodedata
from typing import NamedTuple

_START, _END = r"(?<![a-z0-9])", r"(?![a-z0-9])"
_SEPARATORS = " \t_|/-–—,;:+・."
_COPY = re.compile(r"(?i)^copy of\s+|(?:(?:\s*[-–]\s*(?:copy|copia|cópia|kopie|copie)|[\s-]*の?コピー)(?:\s*\d+)?)+$")
_FILE_SUFFIX = re.compile(r"(?i)(?:\s*\(\d\))?\.(?:mp4|mov|webm|jpe?g|png|gif|webp)$")
_VERSION = rf"(?:v|ver\.?\s?|version\s?|バージョン)\d+(?:\.\d+)?[a-z]?{_END}"
_SIZE = rf"(?:\d{{3,4}}[x×]\d{{3,4}}|(?:1[x×:]1|4[x×:]5|9[x×:]16|16[x×:]9|2[x×:]3|1\.91[x×:]1)){_END}"
_VARIANT = re.compile(rf"(?i)[\s_|/,;・–-]*[(\[]?{_START}(?:{_VERSION}|{_SIZE})[)\]]?")
_SERIAL = re.compile(rf"(?i){_START}(?:video|vid|image|img|static|carousel|concept|動画|静止画|画像)[ _#-]?\d+{_END}")
_LATER_VERSION = re.compile(rf"(?i){_START}{_VERSION}")
_AD_PREFIX = re.compile(r"(?i)^ad\s*[-–|_:]\s*(?=[^\d\s])")
_DEFAULT_NAME = re.compile(r"(?i)(?:new(?: \w+){0,2} ad|ad|新しい\w{0,10}広告|広告|untitled)?[ _#-]*\d{0,2}")


class ConceptName(NamedTuple):
    text: str
    key: str | None
    """Equal for one concept's ads. None for a default name such as `New Sales Ad`, which identifies nothing."""
    is_explicit: bool
    """Whether the name states its concept, by a tag or a serial number as in `Video 103`."""


def parse_concept_name(ad_name: str, concept_tag: str | None = None) -> ConceptName:
    """`concept_tag` is the concept that the account's naming convention gives the ad, which takes precedence."""
    if concept_tag:
        return ConceptName(concept_tag, _build_key(concept_tag), True)
    name = _AD_PREFIX.sub("", _FILE_SUFFIX.sub("", _COPY.sub("", unicodedata.normalize("NFKC", ad_name))))
    serial = _SERIAL.search(name)
    if serial and _LATER_VERSION.search(name, serial.end()):
        # The serial number identifies the creative, so the remainder describes the version.
        name = name[: serial.end()]
    name = _VARIANT.sub("", name).strip(_SEPARATORS) or ad_name
    return ConceptName(name, None if _DEFAULT_NAME.fullmatch(name) else _build_key(name), serial is not None)


def _build_key(name: str) -> str:
    """Ignore case and separators."""
    return " ".join(re.findall(r"\d+|[^\W\d_]+|[^\w\s|/,;:.・–—-]", name.casefold()))
