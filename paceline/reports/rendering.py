"""Fills in the template of a page that holds all of its pictures."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from paceline.reports.tables import show


def render_page(template: str, **values: Any) -> str:
    """Returns a page's HTML. `template` is a path within the package `paceline`."""
    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment = jinja2.Environment(loader=loader, autoescape=True)
    return environment.get_template(template).render(
        show=show, base64=lambda data: base64.b64encode(data).decode(), **values
    )
