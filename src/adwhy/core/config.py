"""Configs: validated options, from which commands and Python functions derive their parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message

Marker = TypeVar("Marker")

_BOUND_NAMES = ("gt", "ge", "lt", "le", "max_length", "expected")


@dataclass(frozen=True)
class Option:
    """Marks a config field as an option, in `Annotated[type, Option(...)]`."""

    help: str
    metavar: str | None = None
    panel: str | None = None
    """The heading that `--help` lists it under."""
    flags: Sequence[str] = ()
    """Its spellings on the command line, where they differ from the field's name."""
    cli_type: Any = None
    """The type that the command line parses, where it differs from the field's. `Path` marks an input file."""
    python_type: str | None = None
    """The types that Python accepts, in words, where they differ from the field's."""


class Include:
    """Limits the options that a nested config exposes, in `Annotated[ConfigType, Include(...)]`."""

    def __init__(self, *names: str) -> None:
        self.names = names


@dataclass(frozen=True)
class OptionField:
    option: Option
    annotation: Any
    default: Any
    is_required: bool


class Config(FrozenModel):
    """A group of options. A field may be another config, whose options then keep their own, flat names."""

    @classmethod
    def list_options(cls) -> dict[str, OptionField]:
        """Return the options by name, nested ones included, in the order of declaration."""
        return dict(_iterate_options(cls, None))

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Build from a user's options, where None means "not given". Raise `InputError` for an invalid one."""
        for name in options.keys() - cls._list_option_names():
            raise InputError(Message("core.unknown_option", name=name))
        return cls._build({}, {name: value for name, value in options.items() if value is not None})

    @classmethod
    def from_matching_options(cls, options: Mapping[str, Any]) -> Self:
        """Build from those of `options` that this config has."""
        return cls.from_options(**{name: options[name] for name in cls._list_option_names() & options.keys()})

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some fields, or options of nested configs, changed."""
        return self._build(self.get_explicit_fields(), changes)

    @classmethod
    def add_presets(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Override to let one option change the defaults of others."""
        return options

    @classmethod
    def _list_option_names(cls) -> set[str]:
        """A plain field needs `Option` only to appear in a command or a signature."""
        own_names = (name for name, field in cls.model_fields.items() if not _get_nested_type(field))
        return {*own_names, *cls.list_options()}

    @classmethod
    def _build(cls, fields: dict[str, Any], options: dict[str, Any]) -> Self:
        options = options if fields else cls.add_presets(options)
        nested_names: set[str] = set()
        for name, field in cls.model_fields.items():
            if nested_type := _get_nested_type(field):
                names = _list_nested_options(field, nested_type, None).keys() & options.keys()
                nested = fields.get(name, field.default)
                nested_fields = nested.get_explicit_fields() if isinstance(nested, Config) else {}
                if names or not isinstance(nested, Config):
                    fields = fields | {name: nested_type._build(nested_fields, {key: options[key] for key in names})}
                nested_names |= names
        own_options = {name: options[name] for name in options if name in cls.model_fields or name not in nested_names}
        try:
            return cls(**fields | own_options)
        except ValidationError as error:
            raise _convert_validation_error(error) from None


def _find_marker(field: FieldInfo, marker_type: type[Marker]) -> Marker | None:
    return next((marker for marker in reversed(field.metadata) if isinstance(marker, marker_type)), None)


def _get_nested_type(field: FieldInfo) -> type[Config] | None:
    annotation = field.annotation
    return annotation if isinstance(annotation, type) and issubclass(annotation, Config) else None


def _iterate_options(config_type: type[Config], defaults: Config | None) -> Iterator[tuple[str, OptionField]]:
    for name, field in config_type.model_fields.items():
        default = field.get_default(call_default_factory=True) if defaults is None else getattr(defaults, name)
        if nested_type := _get_nested_type(field):
            yield from _list_nested_options(field, nested_type, default).items()
        elif option := _find_marker(field, Option):
            yield name, OptionField(option, field.annotation, default, field.is_required())


def _list_nested_options(field: FieldInfo, nested_type: type[Config], defaults: object) -> dict[str, OptionField]:
    options = dict(_iterate_options(nested_type, defaults if isinstance(defaults, Config) else None))
    include = _find_marker(field, Include)
    return {name: options[name] for name in include.names} if include else options


def _convert_validation_error(error: ValidationError) -> InputError:
    detail = error.errors()[0]
    context = detail.get("ctx", {})
    if isinstance(cause := context.get("error"), InputError):
        return cause
    name = str(detail["loc"][0]) if detail["loc"] else ""
    if detail["type"] in ("extra_forbidden", "missing"):
        return InputError(
            Message("core.missing_option" if detail["type"] == "missing" else "core.unknown_option", name=name)
        )
    bound_name = next((key for key in _BOUND_NAMES if key in context), None)
    if bound_name:
        bound = context[bound_name]
        constraint = Message(f"core.constraint_{bound_name}", bound=f"{bound:g}" if isinstance(bound, float) else bound)
    else:
        value_kind = detail["type"].partition("_")[0]
        constraint = Message(f"core.constraint_{value_kind if value_kind in ('int', 'float', 'finite') else 'type'}")
    return InputError(
        Message("core.invalid_option", name=name, value=repr(detail["input"])[:60], constraint=constraint)
    )
