"""Resolve the column roles: the user's explicit ones, and the rest inferred from the headers and cells."""

import os
import re
from dataclasses import replace

import polars as pl

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.name_tags import add_numbered_fields, find_name_tags
from adwhy.data.result_types import list_result_types
from adwhy.data.roles import ColumnRoles
from adwhy.data.row_groups import list_campaign_and_ad_set_columns
from adwhy.data.sequences import resolve_sequence_roles
from adwhy.data.table import Table
from adwhy.data.video_plays import select_play_roles
from adwhy.data.vocabulary import AUXILIARY_ROLES, IDENTITY_ROLES, METRIC_ROLES, HeaderVocabulary, fold_name, is_keyword

_COUNT_ROLES = ("impressions", "clicks", "conversions", "spend")
_ROLES_WITHOUT_OWN_COLUMNS = {"pools", "tags", "optional", "field", "winner", "loser", "hook_plays", "hold_plays"}
_MAX_CATEGORY_COUNT = 50
_SAMPLE_ROW_COUNT = 200
SUFFIX_PATTERN_BY_MEDIA_TYPE = {
    "image": r"(?i)\.(jpe?g|jpe|jfif?|jif|pjp|pjpe?g|mpo|a?png|webp|bmp|dib|tiff?|gif|avifs?)$",
    "video": r"(?i)\.(mp4|m4v|mov|qt|3gp|3g2|webm|mkv|avi|mpe?g|m2?ts|flv|f4v|ogv|wmv|asf)$",
}
MEDIA_SUFFIX_PATTERN = "|".join(SUFFIX_PATTERN_BY_MEDIA_TYPE.values())
_IDENTIFIER_PATTERN = re.compile(
    r"(?i:([\s_.-]|user|customer|account|order|product|item|campaign|ad|set|uu)id)$|[^A-Z]ID$|Id$"
)
"""It must not match AMOUNT_PAID or MAX_BID."""


def resolve_roles(table: Table, explicit_roles: ColumnRoles) -> ColumnRoles:
    """Resolve and validate every role that a fit needs, spelled as in the table's header."""
    roles = infer_roles(table, explicit_roles)
    if pair_table := table.pair_table:
        side_headers = pair_table.sources[0].columns_by_role
        roles = roles.replace(winner=side_headers["winner"], loser=side_headers["loser"])
    else:
        for column in (*roles.winner, *roles.loser):
            table.require_column(column)
    if table.has_pair_rows:
        roles = roles.replace(**dict.fromkeys(_COUNT_ROLES))
    elif not roles.target_columns:
        if roles.impressions:
            hook_plays, hold_plays = (
                table.get_role_column(role or "") for role in select_play_roles(table.columns_by_role)
            )
            roles = roles.replace(hook_plays=hook_plays, hold_plays=hold_plays)
        if len(roles.metric_columns.keys() - {"spend"}) < 2 and not roles.hook_plays:
            raise InputError(Message("data.outcome_required", source=table.name))
    _check_input_roles(table, roles)
    return resolve_sequence_roles(table, roles)


def resolve_metric_roles(table: Table, explicit_roles: ColumnRoles) -> ColumnRoles:
    """Resolve the date, ad and count roles. No inputs are required, so an export with only metrics suffices."""

    def require_columns(columns: str | tuple[str, ...]) -> str | tuple[str, ...]:
        return table.require_column(columns) if isinstance(columns, str) else tuple(map(table.require_column, columns))

    explicit_columns = explicit_roles.model_dump(exclude_defaults=True, exclude=_ROLES_WITHOUT_OWN_COLUMNS)
    roles = explicit_roles.replace(**{role: require_columns(columns) for role, columns in explicit_columns.items()})
    defaults = {"date": _find_date_column(table)}
    if not roles.target_columns:
        defaults |= {role: table.get_role_column(role) for role in _COUNT_ROLES}
        defaults["ad"] = table.get_role_column("ad_id") or table.get_role_column("ad_name")
    used_columns = {*roles.inputs, *roles.within, *_list_outcome_columns(roles)}
    return roles.replace(
        **{role: column for role, column in defaults.items() if not getattr(roles, role) and column not in used_columns}
    )


def infer_roles(table: Table, explicit_roles: ColumnRoles) -> ColumnRoles:
    """Resolve the roles like `resolve_roles`, but without requiring that they suffice for a fit."""
    roles = resolve_metric_roles(table, explicit_roles)
    if not explicit_roles.conversions and len(list_result_types(table)) > 1:
        roles = roles.replace(conversions=None)
    if table.has_multiple_currencies:
        roles = roles.replace(spend=None)
    roles = _infer_text_pools(_resolve_input_roles(table, roles))
    if not roles.target_columns and not roles.within:
        roles = roles.replace(within=tuple(table.list_role_columns("within")) or _select_group_columns(table, roles))
    return roles


def is_identifier_header(header: str) -> bool:
    """Return whether the header names an ID, whose digits are not a quantity."""
    return fold_name(header) == "id" or _IDENTIFIER_PATTERN.search(header) is not None


def is_media_column(table: Table, column: str) -> bool:
    return any(_has_media_paths(table, column, media_type) for media_type in SUFFIX_PATTERN_BY_MEDIA_TYPE)


def mask_unassigned_columns(table: Table) -> tuple[Table, list[str]]:
    """Set to null the joined columns that have no role, such as an internal note. Return the table and their headers.

    A column that the user names has a role. The columns are not dropped, so a model that reads one finds it unknown.
    """
    assigned_columns = table.list_role_columns(*table.columns_by_role)
    headers = [
        header
        for header in table.source_by_joined_column
        if header not in assigned_columns and not is_keyword("variant", header) and not is_media_column(table, header)
    ]
    null_columns = (pl.lit(None, pl.String).alias(header) for header in headers)
    return replace(table, cells=table.cells.with_columns(null_columns)), headers


def _list_outcome_columns(roles: ColumnRoles) -> list[str]:
    return [*roles.metric_columns.values(), *roles.target_columns.values()]


def _find_date_column(table: Table) -> str | None:
    """Date a row that covers a period by its end, when its metrics became known."""
    if column := table.get_role_column("date"):
        return column
    if not table.is_export or table.row_metadata["last_day"].n_unique() == 1:
        return None
    return next(iter(table.list_role_columns("period_end", "period_start", "week", "month")), None)


def _resolve_input_roles(table: Table, roles: ColumnRoles) -> ColumnRoles:
    name_column = table.get_role_column("ad_name")
    tags = (roles.tags or add_numbered_fields(find_name_tags(table), table, roles.field)) if name_column else None
    tag_fields = tuple(field for field in (tags.field_names if tags else ()) if not table.find_column(field))
    tag_by_folded_name = {fold_name(field): field for field in tag_fields}
    explicit_fields = tuple(
        tag_by_folded_name.get(fold_name(field)) or table.require_column(field) for field in roles.field
    )
    roles = roles.replace(field=explicit_fields)
    if not (roles.target_columns and roles.inputs):
        roles = _infer_input_roles(table, roles, tag_fields)
    # Keywords alone, such as `Video` in a free-form name, would leave most of the name unread.
    has_parsed_names = tags and (tags.fields or table.naming or "Concept" in tags.keyword_fields)
    if name_column and not (roles.target_columns or roles.text or roles.media or has_parsed_names or explicit_fields):
        roles = roles.replace(text=(name_column,), field=tuple(name for name in roles.field if name not in tag_fields))
    if tags and (used_tags := {field: field for field in tag_fields if field in roles.field}):
        roles = roles.replace(tags=tags.rename_fields(used_tags))
    breakdown_columns = [] if roles.target_columns else table.list_role_columns("breakdown")
    optional_fields = {*breakdown_columns, *tag_fields}.difference(explicit_fields)
    return roles.replace(optional=tuple(field for field in roles.field if field in optional_fields))


def _infer_input_roles(table: Table, roles: ColumnRoles, tag_fields: tuple[str, ...]) -> ColumnRoles:
    headers = _list_candidate_input_columns(table, roles)
    if not roles.text and not roles.media:
        columns_by_media_type = {
            media_type: tuple(header for header in headers if _has_media_paths(table, header, media_type))
            for media_type in SUFFIX_PATTERN_BY_MEDIA_TYPE
        }
        roles = roles.replace(**columns_by_media_type)
        headers = [header for header in headers if header not in roles.media]
    elif not roles.field:
        tag_fields = ()
    text_columns = roles.text or _select_text_columns(table, roles, headers)
    if roles.target_columns and not text_columns and not roles.media:
        return _infer_generic_input_roles(table, roles, headers)
    known_fields = table.list_role_columns("breakdown", "field")
    fields = [
        header
        for header in headers
        if header in known_fields or (header in table.source_by_joined_column and is_tag_column(table, header))
    ]
    inferred_fields = (*(field for field in fields if field not in text_columns), *tag_fields)
    return roles.replace(text=text_columns, field=roles.field or inferred_fields)


def _list_candidate_input_columns(table: Table, roles: ColumnRoles) -> list[str]:
    used_columns = {*roles.inputs, *roles.within, *_list_outcome_columns(roles)}
    used_columns.update(filter(None, [roles.date, roles.row_weight, roles.subject]))
    headers = [header for header in table.cells.columns if header not in used_columns and table.has_values(header)]
    return [header for header in headers if not _is_post_delivery_column(table, header)]


def _select_text_columns(table: Table, roles: ColumnRoles, candidate_columns: list[str]) -> tuple[str, ...]:
    """Select the recognized text columns. A pool keeps its empty columns, which a draft may fill."""
    text_columns = table.list_role_columns("text")
    pool_names = {_get_pool_name(column) for column in text_columns if column in candidate_columns}
    used_columns = (*roles.inputs, *roles.target_columns.values())
    return tuple(
        column for column in text_columns if _get_pool_name(column) in pool_names and column not in used_columns
    )


def _infer_generic_input_roles(table: Table, roles: ColumnRoles, candidate_columns: list[str]) -> ColumnRoles:
    """Use all the candidates but IDs as inputs, for a table that is not an ad export."""
    text_columns = tuple(
        column for column in candidate_columns if not is_identifier_header(column) and _is_free_text(table, column)
    )
    is_click_log = bool(roles.label) and not text_columns  # In a log, the IDs of sites, apps and ads are the features.
    fields = tuple(
        column
        for column in candidate_columns
        if column not in text_columns
        and (not is_identifier_header(column) or (is_click_log and _has_low_cardinality(table, column)))
    )
    return roles.replace(text=text_columns, field=fields)


def _is_post_delivery_column(table: Table, header: str) -> bool:
    """Return whether an export's column is known only after the ad has run."""
    roles = (*METRIC_ROLES, *AUXILIARY_ROLES, "status", "result_type")
    is_metric = any(HeaderVocabulary().find_role_headers(role, [header]) for role in roles)
    return bool(table.list_role_columns("impressions", "clicks")) and (is_metric or is_keyword("derived", header))


def _has_media_paths(table: Table, column: str, media_type: str) -> bool:
    """Return whether the column names existing files. Exports also have image URLs, and ads named after files."""
    if column in table.list_role_columns(media_type):
        return True
    if table.cells[column].dtype != pl.String or column in table.list_role_columns(*IDENTITY_ROLES, "text"):
        return False
    suffix_pattern = SUFFIX_PATTERN_BY_MEDIA_TYPE[media_type]
    # The first cells rule out most columns, without the cost of sampling the whole table for each.
    first_cells = table.cells[column].drop_nulls().head(_SAMPLE_ROW_COUNT).to_list()
    if not any("." in cell and re.search(suffix_pattern, cell.strip()) for cell in first_cells):
        return False
    sample = table.take(table.cells[column].is_not_null().arg_true().head(_SAMPLE_ROW_COUNT))
    cells = sample.get_categories(column).drop_nulls()
    if cells.str.contains(suffix_pattern).sum() <= len(cells) / 2:
        return False
    return any(map(os.path.isfile, sample.resolve_paths(column).drop_nulls()))


def is_tag_column(table: Table, column: str) -> bool:
    """Return whether a joined column has a few recurring values, such as the hook or the format."""
    if column in table.list_role_columns(*IDENTITY_ROLES) or is_identifier_header(column) or table.is_numeric(column):
        return False
    cells = table.get_categories(column).drop_nulls()
    ad_count = table.cells.select(table.list_role_columns("ad_id", "ad_name") or column).n_unique()
    has_few_values = 1 < cells.n_unique() <= min(_MAX_CATEGORY_COUNT, ad_count / 2)
    return has_few_values and not cells.str.contains(r"://|\d{4}").any()


def _has_low_cardinality(table: Table, column: str) -> bool:
    return table.cells[column].n_unique() <= len(table.cells) / 10


def _is_free_text(table: Table, column: str) -> bool:
    values = table.get_categories(column).drop_nulls().unique()
    has_several_words = values.str.contains(r"\s|[\p{Han}\p{Hiragana}\p{Katakana}]{5}").sum() > len(values) / 2
    return has_several_words and len(values) > min(_MAX_CATEGORY_COUNT, len(table.cells) / 2)


def _get_pool_name(column: str) -> str:
    return re.sub(r"\d+$", "#", fold_name(column))


def _infer_text_pools(roles: ColumnRoles) -> ColumnRoles:
    """Pool numbered headlines, and likewise descriptions, as one input, since they are displayed in any order."""
    pools: dict[str, list[str]] = {}
    for column in HeaderVocabulary().find_role_headers("text", roles.text):
        pools.setdefault(_get_pool_name(column), []).append(column)
    return roles.replace(pools=roles.pools or tuple(tuple(pool) for pool in pools.values() if len(pool) > 1))


def _select_group_columns(table: Table, roles: ColumnRoles) -> tuple[str, ...]:
    """Group by ad set if at least half of the creatives have a peer there; else by campaign; else not at all."""
    group_columns = list_campaign_and_ad_set_columns(table)
    input_columns = list(filter(table.find_column, (*roles.inputs, *([roles.tags.column] if roles.tags else []))))
    creatives = table.cells
    while group_columns:
        creatives = creatives.select(*dict.fromkeys([*group_columns, *input_columns])).unique()
        if creatives.select(group_columns).is_duplicated().sum() >= len(creatives) / 2:
            break
        group_columns.pop()
    return tuple(group_columns)


def _check_input_roles(table: Table, roles: ColumnRoles) -> None:
    if not roles.inputs:
        raise InputError(Message("data.inputs_required", source=table.name))
    if (roles.rationale or roles.subject) and (len(roles.text) != 1 or roles.media):
        option_name = "rationale" if roles.rationale else "subject"
        raise InputError(Message("data.single_text_required", source=table.name, option_name=option_name))
    target_columns = list(roles.target_columns.values())
    for column in target_columns:
        if target_columns.count(column) > 1:
            raise InputError(Message("data.duplicate_target_column", source=table.name, column=column))
    for column in roles.inputs:
        if column in _list_outcome_columns(roles):
            raise InputError(Message("data.outcome_as_input", source=table.name, column=column))
        if not roles.target_columns and _is_post_delivery_column(table, column):
            raise InputError(Message("data.post_delivery_input", source=table.name, column=column))
        if column in roles.text and column in roles.field:
            raise InputError(Message("data.text_and_field_conflict", source=table.name, column=column))
