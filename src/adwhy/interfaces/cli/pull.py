"""The `pull` command, which takes no FILE."""

from typing import Any

from adwhy.interfaces.cli.parameters import JsonFlag, build_parameter, convert_option, set_parameters
from adwhy.rendering.progress_bars import show_progress
from adwhy.rendering.records import to_json
from adwhy.tasks.pull import PullConfig, pull_account


def run_pull(as_json: bool, **options: Any) -> None:
    with show_progress():
        summary = pull_account(PullConfig.from_options(**options))
    print(to_json(summary.to_dict()) if as_json else summary)


set_parameters(
    run_pull,
    [
        *(convert_option(*item) for item in PullConfig.list_options().items()),
        build_parameter("as_json", JsonFlag, False),
    ],
)
