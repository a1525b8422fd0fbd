"""Product feeds in RSS 2.0 or Atom, as Google Merchant Center and Meta accept them."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.readers import limits
from adwhy.readers.formats.archives import decompress_content
from adwhy.readers.formats.sources import convert_read_errors

_XML_SUFFIXES = frozenset((".xml", ".rss", ".atom"))
_ITEM_TAGS = ("item", "entry")


def is_xml_path(path: Path) -> bool:
    return not _XML_SUFFIXES.isdisjoint(map(str.lower, path.suffixes))


def read_xml_feed(path: Path) -> pl.DataFrame:
    """Return a row for each item. Sub-attributes are joined by colons and repetitions by commas, as in a text feed."""
    with convert_read_errors(path):
        limits.check_size_limit(path, path.stat().st_size, limits.MAX_BYTE_COUNT, "bytes")
        content = decompress_content(path, path.read_bytes())
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(Message("check.invalid_xml", source=path, cause=str(error))) from error
    records = [_parse_item(element) for element in root.iter() if _get_local_name(element) in _ITEM_TAGS]
    if not records:
        raise InputError(Message("check.no_feed_items", source=path))
    return pl.DataFrame(records, infer_schema_length=None)


def _get_local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _parse_item(item: ElementTree.Element) -> dict[str, str]:
    values = defaultdict(list)
    for element in item:
        value = ":".join(filter(None, map(str.strip, element.itertext()))) or element.get("href", "")
        values[_get_local_name(element)].append(value)
    return {name: ",".join(dict.fromkeys(texts)) for name, texts in values.items()}
