"""Column roles: which column is an input, a grouping key, a metric or a target."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from adwhy.core.config import Config
from adwhy.core.errors import InputError
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.messages import Message
from adwhy.core.option_types import Columns, define_column_option

TARGET_ROLES = ("label", "parent_label", "rationale", "value", "duration", "event")


class NameTags(FrozenModel):
    """How ad names are split into fields."""

    column: str
    separator: str
    fields: dict[str, int | str]
    """Each field's index among the parts of a name, or the key that precedes it, as in `hook:question`."""
    other_separators: tuple[str, ...] = ()
    """Further separators, where names mix several."""
    keyword_fields: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The fields that are found anywhere in a name, each with its values. In a value, `#` matches any number."""

    @property
    def separators(self) -> tuple[str, ...]:
        return (self.separator, *self.other_separators)

    @property
    def field_names(self) -> tuple[str, ...]:
        return (*self.fields, *self.keyword_fields)

    def rename_fields(self, new_names: dict[str, str]) -> Self:
        """Keep only the fields in `new_names`, under their new names."""
        return self.replace(
            fields={new_names[name]: part for name, part in self.fields.items() if name in new_names},
            keyword_fields={new_names[name]: words for name, words in self.keyword_fields.items() if name in new_names},
        )


class Sequences(FrozenModel):
    """How a subject's texts, which are in several rows, become one input."""

    column: str
    length: int

    @property
    def column_names(self) -> tuple[str, ...]:
        """One name for each position, the latest text first."""
        return (self.column, *(f"{self.column} ({lag} before)" for lag in range(1, self.length)))


class InputColumns(Config):
    text: Annotated[Columns, define_column_option("Copy to read.")] = ()
    image: Annotated[Columns, define_column_option("Paths of images, relative to the table.")] = ()
    video: Annotated[Columns, define_column_option("Paths of videos, relative to the table.")] = ()
    field: Annotated[Columns, define_column_option("A category or number, such as the audience.")] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.text + self.media + self.field

    @property
    def media(self) -> tuple[str, ...]:
        return self.image + self.video


class GroupingColumns(Config):
    within: Annotated[
        Columns, define_column_option("The group that ads are compared within: a test, ad set or campaign.")
    ] = ()
    date: Annotated[str | None, define_column_option("The day of each row.")] = None
    ad: Annotated[str | None, define_column_option("The ad's ID or name.")] = None
    account: Annotated[
        str | None, define_column_option("The account or client. Each gets its own departures from shared effects.")
    ] = None


class MetricColumns(Config):
    impressions: Annotated[str | None, define_column_option("The number of impressions.")] = None
    clicks: Annotated[str | None, define_column_option("The number of clicks.")] = None
    conversions: Annotated[str | None, define_column_option("Purchases, leads or other conversions.")] = None
    spend: Annotated[str | None, define_column_option("The amount spent.")] = None

    @property
    def metric_columns(self) -> dict[str, str]:
        """The columns that add up over an ad's rows, by role."""
        return {role: column for role in MetricColumns.model_fields if (column := getattr(self, role))}


class PairColumns(Config):
    winner: Annotated[Columns, define_column_option("In a table of pairs, the copy or media file that won.")] = ()
    loser: Annotated[Columns, define_column_option("In a table of pairs, the one that lost.")] = ()

    @model_validator(mode="after")
    def _check_equal_side_counts(self) -> Self:
        if len(self.winner) != len(self.loser):
            raise InputError(Message("data.unequal_pair_columns", winners=len(self.winner), losers=len(self.loser)))
        return self


class TargetColumns(Config):
    label: Annotated[str | None, define_column_option("Predict this category instead of rates.")] = None
    parent_label: Annotated[str | None, define_column_option("The wider category that each label is under.")] = None
    rationale: Annotated[
        str | None, define_column_option("What people marked in the first text: a quote, or [start, end] offsets.")
    ] = None
    subject: Annotated[
        str | None, define_column_option("Rows with the same value here are one sequence of texts, with one label.")
    ] = None
    value: Annotated[str | None, define_column_option("Predict this number instead of rates.")] = None
    duration: Annotated[str | None, define_column_option("Predict how long each row lasts instead of rates.")] = None
    event: Annotated[str | None, define_column_option("1 where the duration ended, 0 where it is censored.")] = None
    row_weight: Annotated[
        str | None, define_column_option("Each row's weight, such as one over its probability of being logged.")
    ] = None

    @property
    def target_columns(self) -> dict[str, str]:
        """The columns that give one outcome for each row, by role."""
        return {role: column for role in TARGET_ROLES if (column := getattr(self, role))}

    @model_validator(mode="after")
    def _check_dependent_roles(self) -> Self:
        if self.event and not self.duration:
            raise InputError(Message("data.event_without_duration"))
        if not self.label and (self.parent_label or self.rationale or self.subject):
            raise InputError(Message("data.label_required"))
        if self.rationale and self.subject:
            raise InputError(Message("data.rationale_with_subject"))
        return self


class ColumnRoles(TargetColumns, PairColumns, MetricColumns, GroupingColumns, InputColumns):
    """All roles, under the flat names that `Model.roles` shows. An empty role is recognized from the headers."""

    pools: tuple[tuple[str, ...], ...] = ()
    """Text columns that are read as one unordered input, such as a responsive ad's headlines."""
    hook_plays: str | None = None
    hold_plays: str | None = None
    """The counts of video plays that passed the opening, and of those that went on."""
    tags: NameTags | None = None
    sequences: Sequences | None = None
    optional: tuple[str, ...] = ()
    """Fields that a draft may lack, since it has not run yet: breakdowns, and the tags of its name."""

    @property
    def play_columns(self) -> dict[str, str]:
        return {role: column for role in ("hook_plays", "hold_plays") if (column := getattr(self, role))}

    @property
    def text_inputs(self) -> tuple[tuple[str, ...], ...]:
        """The columns of each text input: a pool, or one column."""
        pool_by_column = {column: pool for pool in self.pools for column in pool}
        return tuple(dict.fromkeys(pool_by_column.get(column, (column,)) for column in self.text))

    @model_validator(mode="after")
    def _check_single_outcome_kind(self) -> Self:
        if sum(map(bool, (self.label, self.value, self.duration, self.clicks or self.conversions or self.winner))) > 1:
            raise InputError(Message("data.several_outcome_kinds"))
        return self
