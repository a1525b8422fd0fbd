"""The `Task` base class. The command, the Python function and the report all run a feature through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, TypeVarTuple

from adwhy.core.config import Config
from adwhy.core.errors import InsufficientDataError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message, log_warning
from adwhy.data.ad_days import AdRows, index_ad_rows, select_daily_files
from adwhy.data.panel import AccountPanel
from adwhy.data.role_resolution import resolve_metric_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import Table
from adwhy.readers.config import ReaderConfig
from adwhy.readers.reader import Sources, log_notices, read_table_without_logging
from adwhy.rendering.view import View
from adwhy.tasks.outputs import Output
from adwhy.tasks.task_result import TaskResult

if TYPE_CHECKING:
    from adwhy.models.fitted_model import FittedModel
    from adwhy.rendering.sections import Section

ConfigT = TypeVar("ConfigT", bound=Config)
ResultT = TypeVar("ResultT")
ArgumentTs = TypeVarTuple("ArgumentTs")


@dataclass(frozen=True)
class TaskContext:
    """What a task runs on."""

    table: Table
    reader_config: ReaderConfig = field(default_factory=ReaderConfig)
    model: "FittedModel | None" = None
    results: Mapping[str, Any] = field(default_factory=dict)
    """In a report, the results so far by task name, and the table's `InspectionSummary` as `inspection`."""
    notices: Mapping[str, Message] = field(default_factory=dict)
    """In a report, why each skipped task was skipped, by name."""
    _shared_values: dict[tuple[object, ...], tuple[Any, object]] = field(default_factory=dict, repr=False)

    def compute_once(self, function: Callable[[*ArgumentTs], ResultT], *arguments: *ArgumentTs) -> ResultT:
        """Return `function(*arguments)`, which all tasks of a report share and must not modify.

        Configs, roles, numbers and strings match by value, and any other argument by identity.
        """
        key = (function, *(item if isinstance(item, FrozenModel | int | str) else (id(item),) for item in arguments))
        if key not in self._shared_values:
            # Keeping the arguments alive prevents the reuse of their IDs.
            self._shared_values[key] = function(*arguments), arguments
        value: ResultT = self._shared_values[key][0]
        return value

    def select_daily_files(self) -> "TaskContext":
        """Return the context of the files that have a row for each day. Warn once if that leaves out rows."""
        return replace(self, table=self.compute_once(_select_daily_files_with_warning, self.table))

    def get_ad_rows(self, explicit_roles: ColumnRoles) -> AdRows:
        return self.compute_once(index_ad_rows, self.table, self._get_metric_roles(explicit_roles))

    def get_panel(self, explicit_roles: ColumnRoles) -> AccountPanel:
        ad_rows, roles = self.get_ad_rows(explicit_roles), self._get_metric_roles(explicit_roles)
        return self.compute_once(AccountPanel.from_ad_rows, ad_rows, roles)

    def _get_metric_roles(self, explicit_roles: ColumnRoles) -> ColumnRoles:
        return self.compute_once(resolve_metric_roles, self.table, explicit_roles)

    def require_model(self, *, skip_bad_media: bool = False) -> "FittedModel":
        if self.model is None:
            raise InsufficientDataError(Message("tasks.model_required"))
        return replace(self.model, skip_bad_media=skip_bad_media)


class Task(ABC, Generic[ConfigT, ResultT]):
    """One feature. A subclass's docstring documents its Python function, and `config_type` supplies the parameters."""

    config_type: type[ConfigT]
    depends_on: ClassVar[tuple[str, ...]] = ()
    """The tasks that this one imports, or whose results it reads. A report runs those that have a section first."""
    outputs: tuple[Output[ResultT], ...] = ()
    """The files that the command can write."""
    uses_model: ClassVar[bool] = False
    """Whether the command takes a MODEL argument. In Python, such a task is a method of `Model`."""
    keeps_every_row: ClassVar[bool] = False
    """Whether the table is read as drafts: no row is merged or dropped."""
    returns_model: ClassVar[bool] = False
    """Whether the result is a fitted model, which Python returns as a `Model`."""
    is_distributed: ClassVar[bool] = False
    """Whether the processes that `torchrun` starts share the command's work."""
    section_title: ClassVar[Message | None] = None
    """The heading of the report section."""
    section_anchor: ClassVar[str] = ""
    """The section's HTML ID; by default, the task's name. Tasks with one anchor share a section."""
    section_position: ClassVar[int] = 100
    """The sort key of the task's section, recommendations and cards. Ties keep the order of registration."""
    ignored_report_options: ClassVar[tuple[str, ...]] = ()
    """The report's options that match one of this task's by name, but have another meaning."""

    def run_on_sources(
        self, sources: Sources, config: ConfigT, reader_config: ReaderConfig, model: "FittedModel | None" = None
    ) -> ResultT:
        table = self.read_sources(sources, config, reader_config, model)
        return self.run_checked(TaskContext(table, reader_config, model), config)

    def run_checked(self, context: TaskContext, config: ConfigT) -> ResultT:
        """Raise `InsufficientDataError` for the first unmet requirement, else run the task."""
        for message in self.check_requirements(context):
            raise InsufficientDataError(message)
        return self.run_task(context, config)

    def read_sources(
        self, sources: Sources, config: ConfigT, reader_config: ReaderConfig, model: "FittedModel | None"
    ) -> Table:
        """Read with the model's column roles, else with those of the config's `roles` field, if it has one."""
        roles = model.metadata.roles if model else getattr(config, "roles", ColumnRoles())
        return log_notices(
            read_table_without_logging(sources, roles, reader_config, keep_all_rows=self.keeps_every_row)
        )

    def check_requirements(self, context: TaskContext) -> list[Message]:
        """Return what the data lacks for this task."""
        return []

    @abstractmethod
    def run_task(self, context: TaskContext, config: ConfigT) -> ResultT: ...

    def build_view(self, result: ResultT) -> View:
        """Return what the command prints and a notebook displays. A task that only the report runs needs none."""
        raise NotImplementedError

    def build_record(self, result: ResultT) -> dict[str, Any]:
        """Override to give the command `--json`, and the Python result `to_dict`."""
        raise NotImplementedError

    def list_notices(self, result: ResultT) -> Sequence[object]:
        """Return the notices of the view that `--json`, which prints no view, writes to standard error."""
        return ()

    def get_exit_code(self, result: ResultT) -> int:
        """Return the exit status of a command that has printed its result."""
        return 0

    def build_python_result(self, result: ResultT) -> Any:
        """Return what the Python function returns."""
        return TaskResult(self, result)

    def build_report_config(self, report_config: Config) -> ConfigT:
        """Build the config from the report's options of the same names. A matching nested config is taken whole."""
        options = dict(_iterate_explicit_options(report_config))
        shared_fields = {name: value for name, value in report_config if name in self.config_type.model_fields}
        for name in self.ignored_report_options:
            options.pop(name, None)
            shared_fields.pop(name, None)
        return self.config_type.from_matching_options(options).replace(**shared_fields)

    def check_report_requirements(self, context: TaskContext) -> list[Message]:
        """Return why a report skips this task, for data on which the command would fail with its own error."""
        return []

    def build_report_section(self, result: ResultT, context: TaskContext) -> "Section":
        """Override to make the report run this task. `context` holds every task's result."""
        raise NotImplementedError

    def build_summary_section(self, result: ResultT, context: TaskContext) -> "Section":
        """Override to build only the section's lines, for the printed summary, where its body is slow to render."""
        return self.build_report_section(result, context)

    def build_skipped_section(self, notice: Message) -> "Section":
        """Return what the report shows when the data is insufficient: by default, `notice` as the section's body."""
        from adwhy.rendering.sections import Section, render_notice

        return Section(render_notice(notice)) if self.section_title else Section()

    @classmethod
    def overrides(cls, method_name: str) -> bool:
        return getattr(cls, method_name) is not getattr(Task, method_name)


def log_skipped_rows(row_count: int, daily_row_count: int) -> None:
    """Warn if only `daily_row_count` of `row_count` rows are in files that have a row for each day."""
    if daily_row_count < row_count:
        log_warning(Message("tasks.rows_skipped", row_count=row_count - daily_row_count))


def _select_daily_files_with_warning(table: Table) -> Table:
    daily_table = select_daily_files(table)
    log_skipped_rows(len(table.cells), len(daily_table.cells))
    return daily_table


def _iterate_explicit_options(config: Config) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each option that was given, nested ones included."""
    for name, value in config.get_explicit_fields().items():
        if isinstance(value, Config):
            yield from _iterate_explicit_options(value)
        else:
            yield name, value
