"""The clients file. A mistake in one client's table is that client's error, and leaves the others usable."""

import glob
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat

from adwhy.core.catalogs import LanguageName
from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import parse_sequence
from adwhy.readers.config import ReaderConfig
from adwhy.reporting.config import ReportConfig
from adwhy.tasks.pull import PullConfig

_NAME_PATTERN = re.compile(r"(?i)(?!(con|prn|aux|nul|com\d|lpt\d)$)\w[\w -]{0,59}(?<! )")
"""A name is a directory name on every system."""
_OWN_KEYS = ("store", "exports", "sources", "creatives", "drafts", "model", "title")
"""These belong to one client, so `[defaults]` cannot have them."""
_BACKBONE_OPTIONS = ("encoder", "media_encoder")


class PortfolioSettings(Config):
    """The file's top-level keys."""

    title: str | None = None
    language: LanguageName = "en"
    output_directory: Path = Path("reports")
    currency: Annotated[str, BeforeValidator(lambda code: str(code).upper())] | None = None
    exchange_rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The value of one unit of each currency, in `currency`."""
    defaults: dict[str, Any] = Field(default_factory=dict)
    clients: dict[str, dict[str, Any]] = Field(default_factory=dict)


class _ClientSources(Config):
    store: Path | None = None
    exports: Annotated[tuple[str, ...], BeforeValidator(parse_sequence)] = ()
    sources: Annotated[tuple[dict[str, Any], ...], BeforeValidator(parse_sequence)] = ()


@dataclass(frozen=True)
class Client:
    name: str
    store: Path
    export_paths: tuple[Path, ...]
    """The files that its patterns match now."""
    pulls: tuple[PullConfig, ...]
    reader_config: ReaderConfig
    report_config: ReportConfig

    @property
    def title(self) -> str:
        return self.report_config.title or self.name


@dataclass(frozen=True)
class ClientFile:
    path: Path
    settings: PortfolioSettings
    clients: Mapping[str, Client | Message]
    """By name, in the file's order: the client, or what is wrong with its table."""

    @property
    def output_directory(self) -> Path:
        return _resolve_path(self.settings.output_directory, self.path.parent)


def read_client_file(path: Path) -> ClientFile:
    try:
        settings = PortfolioSettings.from_options(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        cause = error.message if isinstance(error, InputError) else f"{getattr(error, 'strerror', None) or error}."
        raise InputError(Message("clients.invalid_file", path=path, cause=cause)) from error
    _check_settings(path, settings)
    clients: dict[str, Client | Message] = {}
    for name, options in settings.clients.items():
        try:
            clients[name] = _build_client(name, settings.defaults, options, path.parent)
        except InputError as error:
            clients[name] = Message("clients.invalid_client", path=path, name=name, cause=error.message)
    return ClientFile(path, settings, clients)


def _check_settings(path: Path, settings: PortfolioSettings) -> None:
    if not settings.clients:
        raise InputError(Message("clients.no_clients", path=path))
    name_counts = Counter(map(str.casefold, settings.clients))
    for name in settings.clients:
        if not _NAME_PATTERN.fullmatch(name) or name_counts[name.casefold()] > 1:
            raise InputError(Message("clients.invalid_name", path=path, name=name[:80]))
    for key in settings.defaults.keys() & _OWN_KEYS:
        raise InputError(Message("clients.shared_key", path=path, key=key))
    if settings.exchange_rates and not settings.currency:
        raise InputError(Message("clients.currency_required", path=path))


def _build_client(name: str, defaults: Mapping[str, Any], options: Mapping[str, Any], directory: Path) -> Client:
    if options.keys() & {"target_cpa", "target_roas"}:  # A client's ROAS target replaces a default CPA target too.
        defaults = {key: value for key, value in defaults.items() if not key.startswith("target_")}
    options = _resolve_option_paths({"title": name, **defaults, **options}, directory)
    sources = _ClientSources.from_matching_options(options)
    store = _resolve_path(sources.store or Path("stores", name), directory)
    other_keys = options.keys() - _ClientSources.model_fields.keys() - ReaderConfig.list_options().keys()
    matches = (
        Path(directory, match)
        for pattern in sources.exports
        for match in sorted(glob.glob(str(Path(pattern).expanduser()), root_dir=directory, recursive=True))  # noqa: PTH207
    )
    return Client(
        name,
        store,
        # Excel keeps a lock file, whose name starts with ~$, beside an open workbook.
        tuple(dict.fromkeys(path for path in matches if path.is_file() and not path.name.startswith("~$"))),
        tuple(PullConfig.from_options(**source | {"store": store}) for source in sources.sources),
        ReaderConfig.from_matching_options(options),
        ReportConfig.from_options(**{key: options[key] for key in other_keys}),
    )


def _resolve_option_paths(options: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Make paths relative to the file, since cron starts in another directory."""
    fields = ReportConfig.list_options() | ReaderConfig.list_options()
    resolved_options = dict(options)
    for name in options.keys() & fields.keys():
        field, value = fields[name], options[name]
        cli_type = Path if field.annotation == Path | None else field.option.cli_type
        if cli_type == list[Path]:
            resolved_options[name] = [_resolve_path(item, directory) for item in parse_sequence(value)]
        elif cli_type is Path or name in _BACKBONE_OPTIONS:
            path = _resolve_path(value, directory)
            is_name = (name in _BACKBONE_OPTIONS and not path.is_dir()) or value == "pretrained"
            resolved_options[name] = value if is_name else path if cli_type is Path else str(path)
    return resolved_options


def _resolve_path(path: object, directory: Path) -> Path:
    return directory / Path(str(path)).expanduser()
