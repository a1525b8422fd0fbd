"""`adwhy.pull`."""

import os
from datetime import date

from adwhy.rendering.progress_bars import show_progress
from adwhy.tasks.pull.config import PullConfig
from adwhy.tasks.pull.pulling import pull_account
from adwhy.tasks.pull.results import PullSummary


@show_progress()
def pull(
    platform: str,
    *,
    store: str | os.PathLike[str],
    account: str | int | None = None,
    since: str | date | None = None,
    **options: object,
) -> PullSummary:
    """Read an ad account, or a table of a database, into a store. It never changes the source.

    Parameters
    ----------
    platform : {'meta', 'google', 'tiktok', 'sql'}
        The token comes from `ADWHY_META_TOKEN` and so on, and the database URL from `ADWHY_SQL_URL`.
    store : path
        The store's directory, which is created if it is new.
    account : str or int, optional
        The ad account's ID. With `'sql'`, only this account's rows are kept.
    since : str or date, optional
        The first day. By default, the store's first day, or a year ago; with `'sql'`, no limit.
    **options
        The command's other options: `until`, `token_variable`, `base_url`, `api_version`, `manager`, `reread_days` and
        `pictures`; with `'sql'`, `url`, and `table` or `query`.

    Returns
    -------
    PullSummary
        `first_day`, `last_day`, `row_count`, `ad_count`, `picture_count`, `notices` and `store`.

    Examples
    --------
    >>> adwhy.decide(adwhy.pull("meta", account="1234567890", store="acme").store, target_cpa=30)
    """
    return pull_account(
        PullConfig.from_options(platform=platform, store=store, account=account, since=since, **options)
    )
