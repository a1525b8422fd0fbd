"""A MkDocs hook that fills the API reference from the public docstrings.

It inspects the live objects, because the signatures and parameter sections of task functions are built at run time.
"""

import inspect
import re
from collections.abc import Iterator

from griffe import Docstring, DocstringSection

import adwhy
from adwhy import estimators, simulate
from adwhy.simulate import experiments
from adwhy.tasks.recommend.api import Recommender

PLACEHOLDER = "<!-- reference -->"


def on_page_markdown(markdown: str, **_: object) -> str:
    if PLACEHOLDER not in markdown:
        return markdown
    return markdown.replace(PLACEHOLDER, "\n\n".join(render_object(*item) for item in list_public_objects()))


def list_public_objects() -> Iterator[tuple[str, object]]:
    yield from ((f"adwhy.{name}", getattr(adwhy, name)) for name in adwhy.__all__ if name != "Model")
    yield "adwhy.Model", adwhy.Model
    yield from ((f"Model.{name}", getattr(adwhy.Model, name)) for name in dir(adwhy.Model) if name[0] != "_")
    yield from ((f"Recommender.{name}", getattr(Recommender, name)) for name in ("recommend", "save"))
    yield from ((f"adwhy.estimators.{name}", getattr(estimators, name)) for name in estimators.__all__)
    for function in (simulate.add_media, experiments.ranking_log, experiments.treated_users):
        yield f"{function.__module__.removesuffix('.media')}.{function.__name__}", function


def render_object(name: str, public_object: object) -> str:
    docstring = inspect.getdoc(public_object)
    sections = Docstring(docstring).parse("numpy", warnings=False)
    defaults = parse_defaults(docstring)
    return "\n\n".join([f"## `{name}`", *(render_section(section, defaults) for section in sections)])


def parse_defaults(docstring: str) -> dict[str, str]:
    """Return the stated defaults by parameter name. griffe would report the first of a set of choices instead."""
    declarations = re.findall(r"^(\w[\w, ]*) : .*, default (.+)$", docstring, re.MULTILINE)
    return {name: default for names, default in declarations for name in names.split(", ")}


def render_section(section: DocstringSection, defaults: dict[str, str]) -> str:
    kind = section.kind.value
    if kind == "text":
        return section.value
    if kind == "examples":
        return "\n\n".join(f"```pycon\n{text}\n```" if ">>>" in text else text for _, text in section.value)
    if kind in ("returns", "raises"):
        return "\n\n".join(f"**{kind.capitalize()}** `{item.annotation}`. {item.description}" for item in section.value)
    rows = [[kind.capitalize(), "Type", "Description"], ["---"] * 3]
    for entry in section.value:
        default_note = f" Default: `{defaults[entry.name]}`." if entry.name in defaults else ""
        rows.append([f"`{entry.name}`", str(entry.annotation or ""), entry.description + default_note])
    return "\n".join(f"| {' | '.join(map(escape_cell, row))} |" for row in rows)


def escape_cell(text: str) -> str:
    return " ".join(text.replace("|", "&#124;").split())
