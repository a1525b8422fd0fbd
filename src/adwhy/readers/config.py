"""The options that say how to read files, where the files themselves are ambiguous."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, model_validator

from adwhy.core.config import Config, Option
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.option_types import Day, parse_names, parse_sequence
from adwhy.data.dates import DayOrder
from adwhy.data.name_template import parse_name_template
from adwhy.data.numbers import DecimalMark

_define_option = partial(Option, panel="Reading files")


def _parse_role_headers(columns: Any) -> Any:
    """Accept a mapping from role to headers, (role, header) pairs, or strings such as `campaign=Kampagne`."""
    if isinstance(columns, Mapping):
        return tuple((role, header) for role, headers in columns.items() for header in parse_names(headers))
    pairs = tuple(item.split("=", 1) if isinstance(item, str) else item for item in parse_names(columns))
    for pair in pairs:
        if len(pair) != 2:
            raise InputError(Message("readers.column_without_role", value=pair[0]))
    return pairs


def _validate_naming(template: str | None) -> str | None:
    """Raise `InputError` for an invalid template. A blank one, as from an empty form field, means None."""
    if template is None or not template.strip():
        return None
    parse_name_template(template, column="")
    return template


class ReaderConfig(Config):
    creatives: Annotated[
        tuple[Any, ...],
        BeforeValidator(parse_sequence),
        _define_option(
            "Tables of copy, media paths or back-end conversions, to join by ad ID or name.",
            "FILE",
            cli_type=list[Path],
            python_type="path, DataFrame or list of these",
        ),
    ] = ()
    column: Annotated[
        tuple[tuple[str, str], ...],
        BeforeValidator(_parse_role_headers),
        _define_option(
            "The header of any role, as in campaign=Kampagne.", "ROLE=HEADER", python_type="dict or list of str"
        ),
    ] = ()
    mapping: Annotated[Path | None, _define_option("A mapping file that `inspect` saved.", "FILE")] = None
    encoding: Annotated[
        str | None,
        _define_option(
            "The encoding of files that are not Unicode, such as cp1250; FILE=cp1250 for one file.",
            "NAME",
            cli_type=list[str],
            python_type="str, or dict from path to str",
        ),
    ] = None
    file_encodings: tuple[tuple[Path, str], ...] = ()
    """The per-file values of the `encoding` option."""
    day_order: Annotated[
        DayOrder | None, _define_option("How to read 03/04/2026, where the file does not show it.")
    ] = None
    decimal: Annotated[DecimalMark | None, _define_option("The decimal mark, where the file does not show it.")] = None
    sheet: Annotated[str | None, _define_option("The sheet of a workbook to read.", "NAME")] = None
    naming: Annotated[
        str | None,
        AfterValidator(_validate_naming),
        _define_option("The tags in ad names, as in {market}_{format}_{concept}. Detected unless given.", "TEMPLATE"),
    ] = None
    as_of: Annotated[
        Day,
        _define_option("Read a store as it was on this day.", "DAY", cli_type=str, python_type="date or str"),
    ] = None
    grouping_columns: tuple[str, ...] = ()
    """The columns that the task groups by, which select among a store's breakdowns."""

    @model_validator(mode="before")
    @classmethod
    def _split_encodings(cls, options: dict[str, Any]) -> dict[str, Any]:
        if not (encodings := options.get("encoding")):
            return options | {"encoding": None}
        if isinstance(encodings, Mapping):
            pairs = list(encodings.items())
        else:
            pairs = [str(item).rpartition("=")[::2] for item in parse_sequence(encodings)]
        default_encodings = list(dict.fromkeys(encoding for path, encoding in pairs if not path))
        if len(default_encodings) > 1:
            raise InputError(Message("readers.several_default_encodings", encodings=default_encodings))
        file_encodings = tuple((Path(str(path)), encoding) for path, encoding in pairs if path)
        for path, _ in file_encodings:
            if not path.exists():
                raise InputError(Message("readers.encoding_file_not_found", path=path))
        return {"file_encodings": file_encodings} | options | {"encoding": next(iter(default_encodings), None)}

    def get_file_encoding(self, path: Path) -> str | None:
        """Return the encoding that was given for this file alone."""
        return next((encoding for file, encoding in self.file_encodings if file.resolve() == path.resolve()), None)
