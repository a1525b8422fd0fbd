"""The entry point of a pull. Each source's libraries are imported only when it is used."""

from adwhy.core.messages import log_warning
from adwhy.tasks.pull.config import PullConfig
from adwhy.tasks.pull.results import PullSummary


def pull_account(config: PullConfig) -> PullSummary:
    """Read into the store, and log the notices. On `InputError`, the date ranges that were complete stay stored."""
    if config.platform == "sql":
        from adwhy.tasks.pull.warehouse import pull_warehouse

        summary = pull_warehouse(config)
    else:
        from adwhy.tasks.pull.platform_pull import pull_platform

        summary = pull_platform(config)
    for notice in summary.notices:
        log_warning(notice)
    return summary
