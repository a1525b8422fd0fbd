"""Several advertising accounts in one table."""

from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table


def resolve_account_role(table: Table, roles: ColumnRoles) -> ColumnRoles:
    """If `table` has several accounts, make the account the outermost comparison group and an optional field."""
    candidates = (
        [roles.account] if roles.account else [] if roles.target_columns else table.list_role_columns("account")
    )
    counts = {column: table.get_categories(column).drop_nulls().n_unique() for column in candidates}
    if max(counts.values(), default=0) < 2:
        return roles.replace(account=None)
    # People write names in their drafts, so a name is preferred to an ID that tells no more accounts apart.
    column = max(counts, key=lambda column: (counts[column], not table.is_numeric(column)))
    return roles.replace(
        account=column,
        within=roles.within if roles.label or roles.duration else tuple(dict.fromkeys((column, *roles.within))),
        field=tuple(dict.fromkeys((column, *roles.field))),
        optional=tuple(dict.fromkeys((column, *roles.optional))),
    )
