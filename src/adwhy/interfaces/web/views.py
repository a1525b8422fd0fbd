"""Rendering of the workbench's pages. The copy editor's are in `editor_views.py`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import quote

from adwhy.core.catalogs import LANGUAGES
from adwhy.interfaces.web.columns import ASSIGNABLE_ROLES
from adwhy.rendering.pages import render_template
from adwhy.tasks.overview.metric_tiles import build_metric_tiles
from adwhy.tasks.overview.totals_check import describe_totals_check


class ClientMenu(NamedTuple):
    base_url: str
    titles: Mapping[str, str]
    """By client name."""
    current_name: str | None
    """None on the portfolio page."""

    def build_url(self, name: str, page_path: str) -> str:
        return f"{self.base_url}/clients/{quote(name)}{page_path}"


_client_menu: ContextVar[ClientMenu | None] = ContextVar("client_menu", default=None)


@contextmanager
def use_client_menu(menu: ClientMenu) -> Iterator[None]:
    token = _client_menu.set(menu)
    try:
        yield
    finally:
        _client_menu.reset(token)


def render_page(page_name: str, *, is_model_stale: bool = False, **variables: Any) -> str:
    return render_template(
        f"web/{page_name}.html",
        page_name=page_name,
        languages=LANGUAGES,
        client_menu=_client_menu.get(),
        is_model_stale=is_model_stale,
        **variables,
    )


def render_data_page(**variables: Any) -> str:
    return render_page(
        "data",
        assignable_roles=ASSIGNABLE_ROLES,
        build_metric_tiles=build_metric_tiles,
        describe_totals_check=describe_totals_check,
        **variables,
    )
