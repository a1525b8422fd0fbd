"""Pull and report on each client. Whatever fails for one is recorded, and the run continues."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from adwhy.clients.client_file import Client, ClientFile
from adwhy.clients.isolation import check_stored_accounts
from adwhy.clients.results import ClientSummary
from adwhy.clients.summaries import summarize_report
from adwhy.clients.workers import map_in_workers
from adwhy.core.errors import InputError
from adwhy.core.files import report_write_errors
from adwhy.core.messages import Message
from adwhy.core.progress import track_progress
from adwhy.readers.stores.writing import add_exports
from adwhy.reporting.task import ReportTask
from adwhy.store import is_store
from adwhy.tasks.pull import pull_account

_FILE_NAME_BY_OUTPUT = {"out": "report.html", "ads_out": "ads.csv"}
_LOCK_NAME = ".adwhy.lock"


@contextmanager
def hold_run_lock(output_directory: Path) -> Iterator[None]:
    """Refuse at once to overlap an earlier run. The operating system releases the lock if a process dies."""
    with ExitStack() as stack:
        with report_write_errors(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(output_directory / _LOCK_NAME, timeout=0))
            except Timeout as error:
                raise InputError(Message("clients.already_running", path=output_directory)) from error
        yield


def update_clients(
    client_file: ClientFile, names: Sequence[str], output_directory: Path, *, pulls_sources: bool, worker_count: int
) -> list[ClientSummary]:
    """Return the summaries in the order of `names`. With one worker, everything runs in this process."""
    entries = {name: client_file.clients[name] for name in names}
    clients = [entry for entry in entries.values() if isinstance(entry, Client)]
    summaries = {
        name: ClientSummary(name, name, (entry,)) for name, entry in entries.items() if isinstance(entry, Message)
    }
    update = partial(_update_client, client_file, output_directory, pulls_sources)
    if (worker_count := min(worker_count, len(clients))) > 1:
        results = map_in_workers(update, clients, worker_count)
    else:
        results = ((client, update(client)) for client in clients)
    with track_progress(Message("clients.progress"), len(clients)) as advance:
        for client, summary in results:
            crash_summary = ClientSummary(client.name, client.title, (Message("clients.worker_died"),))
            summaries[client.name] = summary or crash_summary
            advance(1)
    return [summaries[name] for name in names]


def _update_client(
    client_file: ClientFile, output_directory: Path, pulls_sources: bool, client: Client
) -> ClientSummary:
    summary, errors = ClientSummary(client.name, client.title), list[Message]()
    with _collect_error(errors):
        check_stored_accounts(client, client_file)
        if client.export_paths:
            with _collect_error(errors):
                add_exports(client.store, client.export_paths, client.reader_config, client.report_config.roles)
        for pull_config in client.pulls if pulls_sources else ():
            with _collect_error(errors):
                pull_account(pull_config)
        if is_store(client.store):
            summary = _write_report(client, summary, output_directory / client.name)
        elif not errors:
            errors.append(Message("clients.no_data", path=client_file.path, name=client.name))
    # After a failure, an empty store is its consequence.
    causes = errors[:1] + [error for error in errors[1:] if error.code != "store.empty"]
    return replace(summary, errors=tuple(causes))


def _write_report(client: Client, summary: ClientSummary, directory: Path) -> ClientSummary:
    task = ReportTask()
    outputs = [(output, directory / _FILE_NAME_BY_OUTPUT[output.name]) for output in task.outputs]
    for output, path in outputs:
        output.check_path(path)
    report = task.run_on_sources([client.store], client.report_config, client.reader_config)
    for output, path in outputs:
        output.write_result(report, path)
    return summarize_report(replace(summary, report_path=outputs[0][1]), report, date.today())


@contextmanager
def _collect_error(errors: list[Message]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors.append(error.message)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in polars is no `Exception`.
        logging.getLogger("adwhy").exception(message := Message("clients.unexpected_error", name=type(error).__name__))
        errors.append(message)
