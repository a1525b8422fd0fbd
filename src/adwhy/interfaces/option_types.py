"""Derive the command line's types, and the docstrings' type descriptions, from config fields."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from adwhy.core.config import OptionField


def _unwrap_annotation(annotation: Any) -> Any:
    """Strip `| None` and `Annotated`."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _unwrap_annotation(next(argument for argument in get_args(annotation) if argument is not NoneType))
    return annotation


def derive_cli_type(field: OptionField) -> Any:
    annotation = _unwrap_annotation(field.annotation)
    return field.option.cli_type or (list[str] if get_origin(annotation) in (tuple, dict) else annotation)


def describe_python_type(field: OptionField) -> str:
    annotation = _unwrap_annotation(field.annotation)
    if field.option.python_type:
        return field.option.python_type
    if get_origin(annotation) is Literal:
        return f"{{{', '.join(map(repr, get_args(annotation)))}}}"
    if get_origin(annotation) is tuple:
        return "str or list of str"
    return "path" if annotation is Path else str(annotation.__name__)


def get_plain_default(field: OptionField) -> Any:
    """Return the default if it is a scalar, else None, which means "not given"."""
    return field.default if isinstance(field.default, bool | int | float | str) else None
