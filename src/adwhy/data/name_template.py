"""A naming convention as a template, such as `{market}_{format}_hook:{hook} {version:V#}`.

`{tag}` is the part at that index, `{}` a part to ignore, and `key:{tag}` the part with that key. `{tag:a|b}` is the
first of those values anywhere in the name.
"""

import re
import unicodedata

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.name_parts import build_separator_pattern, normalize_ad_names, split_names
from adwhy.data.roles import NameTags

_PLACEHOLDER_PATTERN = re.compile(r"\{([^{}:]*)(?::([^{}]*))?\}")
_PART_TOKEN, _KEYWORD_TOKEN = "\ue000", "\ue001"
"""Private-use characters that stand for the placeholders while the template is split like a name."""
_SEPARATOR_RUN_PATTERN = re.compile(rf"(?:[^\w:={_PART_TOKEN}{_KEYWORD_TOKEN}]|_)+")


def parse_name_template(template: str, column: str) -> NameTags:
    """Raise `InputError` if `template` has no tag, a duplicate tag, an unpaired brace or two tags in one part."""
    text = unicodedata.normalize("NFKC", template.replace("…", "\ue002")).replace("\ue002", "…").strip()
    placeholders = [
        (name.strip()[:1].upper() + name.strip()[1:], tuple(filter(None, map(str.strip, values.split("|")))))
        for name, values in _PLACEHOLDER_PATTERN.findall(text)
    ]
    tokens = iter(_KEYWORD_TOKEN if keywords else _PART_TOKEN for _, keywords in placeholders)
    text = _PLACEHOLDER_PATTERN.sub(lambda _: next(tokens), re.sub(f"[{_PART_TOKEN}{_KEYWORD_TOKEN}]", "", text))
    tag_names = [name for name, _ in placeholders if name]
    if "{" in text or "}" in text:
        raise InputError(Message("data.naming_unbalanced_braces", template=template))
    if not tag_names:
        raise InputError(Message("data.naming_without_tags", template=template))
    for index, name in enumerate(tag_names):
        if name.lower() in map(str.lower, tag_names[:index]):
            raise InputError(Message("data.naming_duplicate_tag", template=template, tag=name))

    separators = _list_separators(text)
    part_names = iter(name for name, keywords in placeholders if not keywords)
    fields: dict[str, int | str] = {}
    for index, key, value in split_names(pl.Series([text]), separators).select("index", "key", "value").rows():
        names = [next(part_names) for _ in range(f"{key}{value}".count(_PART_TOKEN))]
        if len(names) > 1:
            raise InputError(Message("data.naming_missing_separator", template=template, tag=names[1]))
        fields |= {name: key or index for name in names if name}
    keyword_fields = {name: keywords for name, keywords in placeholders if name and keywords}
    return NameTags(
        column=column,
        separator=separators[0],
        other_separators=separators[1:],
        fields=fields,
        keyword_fields=keyword_fields,
    )


def _list_separators(text: str) -> tuple[str, ...]:
    """List the punctuation in a template whose placeholders are tokens. A space counts only between two parts."""
    separators = []
    for match in _SEPARATOR_RUN_PATTERN.finditer(text):
        run = match[0].replace("】", "]")
        neighbors = text[match.start() - 1 : match.start()] + text[match.end() : match.end() + 1]
        if run.isspace():
            separators += [" "] if _PART_TOKEN in neighbors and not set(neighbors) & {_KEYWORD_TOKEN, *":="} else []
        else:
            separators += [run] if run == " - " else re.sub(r"[\[【]", " ", run).split()
    return tuple(dict.fromkeys(separators)) or ("|",)


def format_name_template(tags: NameTags, example_name: str) -> str:
    """Return a template that `parse_name_template` reads back, laid out like `example_name`."""
    keyword_placeholders = [
        _format_placeholder(name, f":{'|'.join(keywords)}") for name, keywords in tags.keyword_fields.items()
    ]
    return " ".join([_format_parts(tags, example_name), *keyword_placeholders]).strip()


def _format_parts(tags: NameTags, example_name: str) -> str:
    if not tags.fields:
        return ""
    name = normalize_ad_names(pl.Series([example_name])).item()
    separators = re.findall(rf"\s*(?:{build_separator_pattern(tags.separators)})\s*", name)
    separators = [
        " - " if text.strip() == "-" and text != "-" and " - " in tags.separators else text for text in separators
    ]
    name_by_part = {part: name for name, part in tags.fields.items()}
    last_index = max((part for part in name_by_part if isinstance(part, int)), default=-1)
    parts = [_format_placeholder(name_by_part.get(index, "")) for index in range(last_index + 1)]
    parts += [f"{key}:{_format_placeholder(name)}" for key, name in name_by_part.items() if isinstance(key, str)]
    separators = (separators + [tags.separator] * len(parts))[: len(parts) - 1]
    used_separators = {*separators, *map(str.strip, separators)}
    for separator in tags.separators:
        if separator not in used_separators:
            separators.append(separator)
            parts.append("{}")
    return "".join(part + separator for part, separator in zip(parts, [*separators, ""], strict=True))


def _format_placeholder(name: str, suffix: str = "") -> str:
    return "{" + (name.lower() if name.isalpha() and name.istitle() else name) + suffix + "}"
