"""The template environment, and the shells of an offline page and a notebook fragment."""

from functools import cache
from importlib.resources import files
from math import expm1
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from adwhy.core.catalogs import list_package_directories
from adwhy.core.messages import get_language, translate
from adwhy.rendering import formatters, highlights, media, wording
from adwhy.rendering.view import Text, View


def _load_template(name: str) -> str | None:
    """`<package>/<file>` is in that package's `templates` directory. Any other name is in this package's."""
    package_name, _, file_name = name.partition("/")
    paths = [directory / "templates" / file_name for directory in list_package_directories(package_name)]
    paths.append(files(__package__) / "templates" / name)
    return next((path.read_text(encoding="utf-8") for path in paths if path.is_file()), None)


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_load_template),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(wording=wording, highlights=highlights, media=media, formatters=formatters)
    environment.globals.update(translate=translate, language=get_language, expm1=expm1)
    return environment


def render_template(template_name: str, **variables: Any) -> str:
    return _get_template_environment().get_template(template_name).render(**variables)


def render_page(template_name: str, *, heading: Text, **variables: Any) -> str:
    """Render a template as the body of a self-contained HTML document."""
    return render_template("page.html", body_template=template_name, heading=heading, **variables)


def render_fragment(template_name: str, *, heading: Text = "", **variables: Any) -> str:
    """Render a template with its styles, for a notebook."""
    return render_template("fragment.html", body_template=template_name, heading=heading, **variables)


def render_view(view: View) -> Markup:
    """Render a view without styles, for a page that has its own."""
    return Markup(render_template("view.html", view=view))


def render_view_fragment(view: View) -> str:
    return render_fragment("view.html", view=view)
