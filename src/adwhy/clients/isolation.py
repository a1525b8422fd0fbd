"""Refuse settings under which one client's rows would reach another client's report."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from adwhy.clients.client_file import Client, ClientFile
from adwhy.core.errors import InputError
from adwhy.core.files import resolve_path
from adwhy.core.messages import Message
from adwhy.store import AccountStore, is_store


def reject_shared_sources(client_file: ClientFile) -> ClientFile:
    """Return the file with an error in place of each client that shares a store, an account or a file."""
    clients = [client for client in client_file.clients.values() if isinstance(client, Client)]
    sources_by_name = {client.name: dict(_list_sources(client)) for client in clients}
    errors = {
        name: Message("clients.shared_source", path=client_file.path, name=name, other_name=other_name, source=source)
        for name, other_name in permutations(sources_by_name, 2)
        for key, source in sources_by_name[name].items()
        if key in sources_by_name[other_name]
    }
    return replace(client_file, clients={**client_file.clients, **errors})


def _list_sources(client: Client) -> Iterator[tuple[Hashable, object]]:
    """Yield the identity and the name of each source."""
    other_inputs = (*client.reader_config.creatives, client.report_config.drafts, client.report_config.model)
    for path in (client.store, *client.export_paths, *(item for item in other_inputs if isinstance(item, Path))):
        yield _identify_path(path), path
    for pull in client.pulls:
        is_sql = pull.platform == "sql"
        database = (pull.url, pull.token_variable, pull.table, pull.query) if is_sql else None
        yield (pull.platform, pull.account, database), f"{pull.platform} {pull.account or pull.table or ''}".strip()


def _identify_path(path: Path) -> Hashable:
    """Links and other spellings of one file have the same identity."""
    if path.exists() and (status := path.stat()).st_ino:
        return status.st_dev, status.st_ino
    return str(resolve_path(path)).casefold()


def check_stored_accounts(client: Client, client_file: ClientFile) -> None:
    """Reject a store that holds another client's account, as after a wrong ID that has since been corrected."""
    if not is_store(client.store):
        return
    for account in AccountStore(client.store).list_accounts():
        for other in client_file.clients.values():
            pulls = other.pulls if isinstance(other, Client) and other.name != client.name else ()
            if any(pull.account == account.id and account.platform.lower().startswith(pull.platform) for pull in pulls):
                raise InputError(Message("clients.foreign_account", store=client.store, account=" ".join(account)))
