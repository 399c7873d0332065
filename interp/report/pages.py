"""Renders templates, and writes a page beside its figures."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from interp.errors import require_choice
from interp.files import write_bytes, write_text
from interp.records import find
from interp.report import palette
from interp.report.text import pieces, visible
from interp.runs import wording

if TYPE_CHECKING:
    from interp.report.figures.theme import Sheet

PAGE = "report.html"
FORMATS = ("png", "svg", "pdf")
WRITTEN = ".figures"


def _coded(sentence: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = visible(sentence).split("`")
    forms = cycle((Markup("{}"), Markup("<code>{}</code>")))
    return Markup().join(form.format(part) for form, part in zip(forms, parts, strict=False))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, ("interp.report", "interp.bench"))]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.globals.update(wording=wording, palette=palette, pieces=pieces, find=find, zip=zip)
    environment.filters.update(method=wording.method_name, number=wording.number, coded=_coded)
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def require_formats(formats: Sequence[str]) -> None:
    for kind in formats:
        require_choice("figure format", kind, FORMATS)


def _write_figures(
    folder: Path, figures: Mapping[str, "Sheet | None"], formats: Sequence[str]
) -> None:
    """Files that an earlier page wrote are renewed or deleted. The user's own are left alone."""

    def mark(path: Path) -> str:
        return f"{zlib.crc32(path.read_bytes())} {path.name}"

    record = folder.with_name(WRITTEN)
    marks = record.read_text(errors="replace").splitlines() if record.exists() else []
    earlier = {path for path in folder.glob("*.*") if path.is_file() and mark(path) in marks}
    written = []
    for name, sheet in figures.items():
        for kind in FORMATS:
            path = folder / f"{name}.{kind}"
            if sheet is not None and (kind in ("png", *formats) or path in earlier):
                write_bytes(path, sheet.rendered(kind))
                written.append(path)
    for path in earlier - {*written}:
        path.unlink()
    write_text(record, "\n".join(map(mark, written)))


def write_page(
    folder: Path,
    template: str,
    figures: Mapping[str, "Sheet | None"],
    formats: Sequence[str],
    **context: Any,
) -> list[str]:
    """Returns advice on fonts, if a figure needs any."""
    from interp.report.figures.theme import font_advice

    _write_figures(folder / "figures", figures, formats)
    images, characters = {}, ""
    for name, sheet in figures.items():
        if sheet is not None:
            png = base64.b64encode((folder / "figures" / f"{name}.png").read_bytes()).decode()
            width, height = (round(100 * inches) for inches in sheet.get_size_inches())
            images[name] = Markup(
                f'src="data:image/png;base64,{png}" width="{width}" height="{height}"'
            )
            characters += sheet.characters()
    advice = font_advice(characters)
    write_text(folder / PAGE, render(template, images=images, advice=advice, **context))
    return advice
