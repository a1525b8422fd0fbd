"""The base class of validated, immutable values."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """An immutable value that is validated whenever it is built, and serialized as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some fields changed."""
        return type(self)(**self.get_explicit_fields() | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Validate `update`, which pydantic would accept unchecked."""
        return super().model_copy(deep=deep).replace(**update or {})

    def get_explicit_fields(self) -> dict[str, Any]:
        """Return the fields that were given a value, as opposed to left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}
