"""The status of a fit, as the worker process reports it and the Data page shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from adwhy.core.catalogs import LANGUAGES, LanguageName
from adwhy.core.messages import Message, get_language, use_interface, use_language

Translations = Mapping[LanguageName, str]
"""One message in every language. Unlike a `Message`, whose parameters are arbitrary objects, it is valid JSON."""


def build_translations(message: Message) -> Translations:
    translations = {}
    for language in LANGUAGES:
        with use_language(language), use_interface("web"):
            translations[language] = str(message)
    return translations


@dataclass(frozen=True)
class FitStatus:
    state: Literal["idle", "running", "done", "report_only", "failed", "cancelled"] = "idle"
    step: Translations = field(default_factory=dict)
    step_progress: float = 0.0
    """The completed fraction of `step`."""
    error: Translations = field(default_factory=dict)

    @classmethod
    def from_error(cls, message: Message) -> Self:
        return cls("failed", error=build_translations(message))

    def to_record(self) -> dict[str, Any]:
        """Return the body of `GET /fit`, in the current language."""
        step, error = (translations.get(get_language(), "") for translations in (self.step, self.error))
        return {"state": self.state, "step": step, "share": self.step_progress, "message": error}
