"""The counts of video plays that define an ad's hook rate and hold rate."""

from collections.abc import Collection, Mapping

import polars as pl

from adwhy.data.table import Table
from adwhy.stats.arrays import Ints

HOOK_ROLES = ("video_plays_3s", "video_plays_2s", "video_plays_6s", "video_plays_25")
HOLD_ROLES = ("thruplays", "video_plays_75", "video_plays_100", "video_plays_95", "video_plays_50", "video_plays_6s")


def select_play_roles(available_roles: Collection[str]) -> tuple[str | None, str | None]:
    """Return the roles that count an opening's viewers and those who stayed. Without the first, both are None."""
    hook_role = next((role for role in HOOK_ROLES if role in available_roles), None)
    hold_role = next((role for role in HOLD_ROLES if role in available_roles and role != hook_role), None)
    return hook_role, hook_role and hold_role


def parse_play_counts(table: Table, column_by_role: Mapping[str, str], creative_indices: Ints) -> pl.DataFrame:
    """Return each row's plays by role. They are null in a file without any, and for a creative that is no video."""
    plays = pl.DataFrame(
        {role: table.try_parse_numbers(column, is_integer=True)[0] for role, column in column_by_role.items()}
    ).with_columns(creative=pl.Series(creative_indices), source=table.source_indices)
    is_video = pl.col("hook_plays").sum().over("creative") > 0
    return plays.select(
        pl.when(is_video & (pl.col(role).sum().over("source") > 0)).then(pl.col(role).clip(0).fill_null(0))
        for role in column_by_role
    )
