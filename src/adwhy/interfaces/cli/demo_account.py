"""The simulated account of `adwhy demo` and `adwhy serve --demo`."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

import adwhy
from adwhy.core.catalogs import LanguageName
from adwhy.core.files import write_atomically
from adwhy.core.messages import translate, use_language
from adwhy.rendering.records import to_csv_bytes
from adwhy.simulate import SimulationConfig

TARGET_CPA_BY_LANGUAGE: dict[LanguageName, float] = {"en": 25, "ja": 3300}


def get_demo_title(language: LanguageName) -> str:
    with use_language(language):
        return translate("cli.demo_title")


def simulate_tables(language: LanguageName, seed: int) -> tuple[bytes, bytes]:
    """Return the export and the drafts as CSV. The export ends with a total row, as a platform's does."""
    account = adwhy.simulate_account(
        ads=420, days=84, drafts=60, language=language, habits=SimulationConfig(), seed=seed
    )
    with use_language(language):
        label = pl.lit(translate("cli.demo_total_label")).alias(account.daily.columns[0])
    total_row = account.daily.select(label, pl.selectors.numeric().sum().round(2))
    export = pl.concat([account.daily, total_row], how="diagonal_relaxed")
    return to_csv_bytes(export), to_csv_bytes(account.drafts)


def write_tables(content_by_path: Mapping[Path, bytes]) -> None:
    for path, content in content_by_path.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
