"""User-facing text as a code with parameters, formatted for the current language and interface."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import PurePath
from string import Formatter
from typing import Any, Literal, TypeVar

from adwhy.core.catalogs import CatalogEntry, LanguageName, get_catalog_entry

InterfaceName = Literal["python", "cli", "web", "report"]
Value = TypeVar("Value")

_PAGE_INTERFACES = ("web", "report")
_PLURAL_PATTERN = re.compile(r"\{(\w+):plural:([^|}]*)\|([^}]*)\}")
"""It matches `{count:plural:ad|ads}`."""
_PLAIN_TYPES = frozenset((str, int, float))
_language: ContextVar[LanguageName] = ContextVar("language", default="en")
_interface: ContextVar[InterfaceName] = ContextVar("interface", default="python")
get_language = _language.get
get_interface = _interface.get


class Message:
    """An error, warning or reason that has no wording yet. `str` formats it.

    `code` is `<package>.<key>`, where the package's `locales/en.toml` defines the key.
    """

    __slots__ = ("code", "parameters")

    def __init__(self, code: str, /, **parameters: object) -> None:
        self.code = code
        self.parameters: Mapping[str, Any] = parameters

    def __str__(self) -> str:
        return translate(self.code, **self.parameters)

    def __repr__(self) -> str:
        return f"Message({self.code!r}, **{self.parameters!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.code, self.parameters) == (other.code, other.parameters)

    def __hash__(self) -> int:
        return hash(self.code)


def translate(code: str, /, **parameters: object) -> str:
    """Format a catalog entry. Parameters are values, never templates, so users' text is safe among them."""
    template = _select_template(get_catalog_entry(code, _language.get()))
    if ":plural:" in template:
        template = _PLURAL_PATTERN.sub(lambda match: match[2] if parameters[match[1]] == 1 else match[3], template)
    # The built-in formatter is ten times as fast, which matters for a reason on each of thousands of ads.
    if _is_plain_template(template) and _PLAIN_TYPES.issuperset(map(type, parameters.values())):
        return template.format_map(parameters)
    return _FORMATTER.vformat(template, (), parameters)


def log_warning(message: Message) -> None:
    logging.getLogger("adwhy").warning(message)


@contextmanager
def use_language(language: LanguageName) -> Iterator[None]:
    yield from _set_temporarily(_language, language)


@contextmanager
def use_interface(interface: InterfaceName) -> Iterator[None]:
    yield from _set_temporarily(_interface, interface)


def _set_temporarily(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@cache
def _is_plain_template(template: str) -> bool:
    return not any(marker in template for marker in ("{option:", "{command:"))


def _select_template(entry: CatalogEntry) -> str:
    """Join the text and the interface's hint. A page omits a hint that names an option, since it has no options."""
    if isinstance(entry, str):
        return entry
    interface, hint = _interface.get(), entry.get("hint", "")
    if interface in _PAGE_INTERFACES and ("{option:" in hint or "{command:" in hint):
        hint = ""
    return translate("core.separator_sentence").join(
        filter(None, [entry["text"], entry.get(f"{interface}_hint", hint)])
    )


class _MessageFormatter(Formatter):
    """Adds `{option:name}`, `{option:name=value}`, `{command:name}`, lists and paths."""

    def get_value(self, key: int | str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return _REFERENCE_FORMATTERS.get(key) or super().get_value(key, args, kwargs)

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if conversion and isinstance(value, list | tuple):
            return [self.convert_field(item, conversion) for item in value]
        return super().convert_field(value, conversion)

    def format_field(self, value: Any, format_spec: str) -> str:
        if value is _format_option or value is _format_command:
            return str(value(format_spec))
        if isinstance(value, list | tuple):
            separator = translate(f"core.separator_{format_spec or 'list'}")
            return separator.join(self.format_field(item, "") for item in value)
        return format_path(value) if isinstance(value, PurePath) else format(value, format_spec)


def format_path(path: PurePath) -> str:
    """Only a terminal shows an absolute path, and a page shows the file name alone."""
    interface = _interface.get()
    is_shown_in_full = interface == "cli" or (interface == "python" and not path.is_absolute())
    return str(path) if is_shown_in_full else path.name or str(path)


def _format_option(reference: str) -> str:
    name, _, value = reference.partition("=")
    interface = _interface.get()
    if interface in _PAGE_INTERFACES:
        return translate("core.quoted", text=f"{name.replace('_', ' ')} {value}".strip())
    if interface == "cli":
        flag = name.replace("_", "-")
        return {"True": f"--{flag}", "False": f"--no-{flag}"}.get(value, f"--{flag} {value}".strip())
    is_literal = value in ("True", "False") or value.replace(".", "").isdigit()
    return f"`{name}={value if is_literal else repr(value)}`" if value else f"`{name}`"


def _format_command(name: str) -> str:
    return f"`adwhy.{name}`" if _interface.get() == "python" else f"`adwhy {name}`"


_REFERENCE_FORMATTERS: dict[int | str, object] = {"option": _format_option, "command": _format_command}
_FORMATTER = _MessageFormatter()
