"""Filling a template, and writing it as one file that can load nothing else."""

import base64
import functools
import hashlib
import os
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from injector.results.tables import Table
from tracer.errors import BadInput
from tracer.files import PathName, replacing
from tracer.text import printable
from tracer_cli.page.charts import chart_of
from tracer_cli.page.grids import grid_of

_DOCTYPE = b"<!doctype html"


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> str:
    return resources.files("tracer_cli.page").joinpath("templates", name).read_text(encoding="utf-8")


@functools.cache
def _environment() -> jinja2.Environment:
    """It keeps the templates that it has compiled."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tracer_cli.page"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"chart_of": chart_of, "grid_of": grid_of}
    return environment


def render(template: str, scripts: Sequence[str], **values: Any) -> str:
    script = "\n".join(map(_asset, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assets = {"script": Markup(script), "script_digest": digest, "style": Markup(_asset("page.css"))}
    return _environment().get_template(template).render(**assets, **values)


def check_replaceable(path: PathName) -> None:
    """A page replaces only a page: in `--html a.db b.db`, its name was forgotten."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise BadInput(f"cannot write {path}: name a file in a folder that exists")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if file.read(len(_DOCTYPE)).lower() not in (b"", _DOCTYPE):
                raise BadInput(f"{path} exists and is not a page: choose another name, or remove it")


def write(path: PathName, page: str) -> None:
    check_replaceable(path)
    with replacing(path) as file:
        file.write(page.encode())


def write_tables_page(path: PathName, title: str, tables: Sequence[Table]) -> None:
    """A page of tables alone, each with its chart."""
    write(path, render("tables.html", ["tables.js"], title=title, tables=tables))
