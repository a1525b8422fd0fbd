"""The `cache` command."""

from typing import Annotated

from typer import Option

from adwhy.core.cache import clear_cache, get_cache_usage
from adwhy.core.messages import Message
from adwhy.interfaces.cli.parameters import JsonFlag
from adwhy.rendering.records import to_json


def run_cache(
    clear: Annotated[bool, Option("--clear", help="Empty the cache first. Models are not affected.")] = False,
    as_json: JsonFlag = False,
) -> None:
    if clear:
        clear_cache()
    usage = get_cache_usage()
    if as_json:
        print(to_json(vars(usage)))
        return
    print(usage.folder)
    print(
        Message(
            "cli.cache_entries", count=usage.entries, megabytes=usage.bytes / 1e6, max_megabytes=usage.most_bytes / 1e6
        )
    )
    print(Message("cli.cache_graphs", megabytes=usage.graph_bytes / 1e6))
    print(Message("cli.cache_checkpoints", megabytes=usage.checkpoint_bytes / 1e6))
