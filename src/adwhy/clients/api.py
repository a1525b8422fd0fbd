"""`adwhy.portfolio`."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from adwhy.clients.client_file import read_client_file
from adwhy.clients.isolation import reject_shared_sources
from adwhy.clients.portfolio import Portfolio
from adwhy.clients.results import ExchangeRates
from adwhy.clients.summaries import rank_clients
from adwhy.clients.updating import hold_run_lock, update_clients
from adwhy.core.errors import InputError
from adwhy.core.files import write_text
from adwhy.core.files.output_checks import check_output_file
from adwhy.core.files.output_kinds import HTML_PAGE_OUTPUT
from adwhy.core.messages import Message, log_warning
from adwhy.core.option_types import parse_names
from adwhy.rendering.progress_bars import show_progress

PAGE_NAME = "portfolio.html"


@show_progress()
def portfolio(
    file: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    client: str | Sequence[str] = (),
    pull: bool = True,
    jobs: int = 1,
) -> Portfolio:
    """Update the store of every client in a TOML file, and write each one's report and the portfolio page.

    Parameters
    ----------
    file : path
        The clients file. The paths in it are relative to it.
    out : path, optional
        The output directory; by default, the file's `output_directory`, else `reports` beside it.
    client : str or list of str, optional
        Update only these clients, and leave the portfolio page as it is.
    pull : bool, default True
        Whether to contact the sources. Exports are added either way.
    jobs : int, default 1
        The number of processes that update clients. Above 1, a script needs `if __name__ == "__main__":`.

    Returns
    -------
    Portfolio
        `clients` in descending order of money at risk, and `failed_clients`. One client's failure raises nothing.

    Examples
    --------
    >>> adwhy.portfolio("clients.toml").failed_clients
    """
    client_file = reject_shared_sources(read_client_file(Path(file)))
    selected_names, settings = parse_names(client), client_file.settings
    for name in selected_names:
        if name not in client_file.clients:
            raise InputError(Message("clients.unknown_client", path=Path(file), name=name, names=[*settings.clients]))
    output_directory = client_file.output_directory if out is None else Path(out)
    page_path = None if selected_names else output_directory / PAGE_NAME
    if page_path:
        check_output_file(page_path, HTML_PAGE_OUTPUT)
    with hold_run_lock(output_directory):
        names = selected_names or list(client_file.clients)
        summaries = update_clients(client_file, names, output_directory, pulls_sources=pull, worker_count=jobs)
        summaries = rank_clients(summaries, ExchangeRates(settings.currency, settings.exchange_rates))
        result = Portfolio(settings, summaries, date.today(), page_path)
        for summary in summaries:
            for error in summary.errors:
                log_warning(Message("clients.client_error", name=summary.name, cause=error))
        if page_path:
            write_text(page_path, result.html())
    return result
