"""The entry point of the `adwhy` command."""

import os

from adwhy.core.startup import tune_garbage_collector


def run() -> None:
    tune_garbage_collector()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Finding plugins reads every installed package's metadata.
    from adwhy.interfaces.cli import main

    main()


if __name__ == "__main__":
    run()
