"""Renders templates, and writes a page beside its figures."""

import base64
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from markupsafe import Markup

from interp.errors import require_choice
from interp.files import write_bytes, write_text
from interp.measures import levels
from interp.outputs import Draft
from interp.records import find
from interp.report import exports
from interp.report.passages import background
from interp.report.text import visible
from interp.runs import wording
from interp.spelling import respelled

if TYPE_CHECKING:
    from interp.report.figures.theme import Sheet

PAGE = "report.html"
FIGURE_FORMATS = ("png", "svg", "pdf")
TABLE_FORMATS = {"csv": exports.csv_of, "tex": exports.latex_of}
FORMATS = (*FIGURE_FORMATS, *TABLE_FORMATS)
COMPANIONS = {"csv": "txt", "tex": "bib"}  # The methods paragraph, and its references.
WRITTEN = ".written"
PIXELS_AN_INCH = 108


class Image(NamedTuple):
    """A figure in a page. Its size is in the page's pixels."""

    png: str
    width: int
    height: int
    description: str

    @property
    def least_width(self) -> int:
        """It shrinks until its type is about 10 pixels high, and then scrolls."""
        return round(0.68 * self.width)


def _coded(sentence: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = visible(respelled(sentence)).split("`")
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
    environment.globals.update(wording=wording, levels=levels, find=find, background=background)
    environment.filters.update(method=wording.method_name, number=wording.number, coded=_coded)
    environment.filters["fill"] = lambda fill: f"By {wording.FILLS[fill]}"
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def require_formats(formats: Sequence[str]) -> None:
    for kind in formats:
        require_choice("format", kind, FORMATS)


class _Files:
    """Those that an earlier page wrote are renewed or deleted. The user's own are left alone."""

    def __init__(self, draft: Draft, formats: Sequence[str]) -> None:
        self.draft, self.written = draft, list[Path]()
        self.formats = ["png", *formats, *(COMPANIONS[x] for x in formats if x in COMPANIONS)]
        folder, record = draft.folder, draft.folder / WRITTEN
        marks = record.read_text(errors="replace").splitlines() if record.exists() else []
        paths = [*folder.glob("figures/*"), *folder.glob("tables/*"), *folder.glob("methods.*")]
        self.earlier = {path for path in paths if path.is_file() and self._mark(path) in marks}

    def _mark(self, path: Path) -> str:
        return f"{zlib.crc32(path.read_bytes())} {path.name}"

    def offer(self, name: str, make: Callable[[], bytes | str]) -> None:
        path = self.draft.path / name
        if path.suffix[1:] in self.formats or self.draft.folder / name in self.earlier:
            content = make()
            write_bytes(path, content.encode() if isinstance(content, str) else content)
            self.written.append(path)

    def finish(self) -> None:
        self.draft.obsolete |= self.earlier
        write_text(self.draft.path / WRITTEN, "\n".join(map(self._mark, self.written)))


def write_page(
    draft: Draft,
    template: str,
    figures: Mapping[str, Sheet | None],
    formats: Sequence[str],
    texts: Mapping[str, str] | None = None,
    **context: Any,
) -> list[str]:
    """`texts` are further files, by name. Returns advice on fonts, if a figure needs any."""
    from interp.report.figures.theme import font_advice

    files, images, characters = _Files(draft, formats), {}, ""
    for name, sheet in figures.items():
        if sheet is not None:
            for kind in FIGURE_FORMATS:
                files.offer(f"figures/{name}.{kind}", partial(sheet.rendered, kind))
            png = base64.b64encode((draft.path / "figures" / f"{name}.png").read_bytes()).decode()
            width, height = (round(PIXELS_AN_INCH * inches) for inches in sheet.get_size_inches())
            images[name] = Image(Markup(png), width, height, sheet.description)
            characters += sheet.characters()
    advice = font_advice(characters)
    page = render(template, images=images, advice=advice, **context)
    write_text(draft.path / PAGE, page)
    for name, table in exports.tables_of(page).items():
        for kind, export in TABLE_FORMATS.items():
            files.offer(f"tables/{name}.{kind}", partial(export, table))
    for name, text in (texts or {}).items():
        files.offer(name, partial(str, text))
    files.finish()
    return advice
