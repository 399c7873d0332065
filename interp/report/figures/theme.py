"""The theme, and fonts for whatever script the tokens are in."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text

from interp.report.palette import INK, MUTED, Colour

FONT, DPI = "DejaVu Sans", 150
PANEL_INCHES = 4.4  # Narrow enough that its type can be read on a phone.
_LOCK = threading.RLock()  # Matplotlib's settings and font objects belong to the whole process.
_STYLE: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper", font_scale=1.2),
    "font.family": FONT,
    "axes.labelsize": 10.5,
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "grid.color": "#e6e8ec",
    "legend.frameon": False,
    "savefig.dpi": DPI,
    "pdf.fonttype": 42,
}


@contextmanager
def themed() -> Iterator[None]:
    with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `font_advice` says it once.
        yield


class Sheet(Figure):
    """A figure that keeps the theme when it is saved, and shows itself in a notebook."""

    description = ""

    def described(self, description: str) -> Sheet:
        """What it shows, for a reader who cannot see it."""
        self.description = description
        return self

    def with_footnote(self, note: str) -> Sheet:
        """A figure that is laid out by hand says it in its titles."""
        if self.get_layout_engine():
            self.supxlabel(note, x=0.01, ha="left", fontsize=8.5, color=MUTED)
        return self

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with themed():
            super().savefig(*args, **kwargs)

    def rendered(self, kind: str = "png") -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=kind)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.rendered()

    def characters(self) -> str:
        return "".join(text.get_text() for text in self.findobj(Text))

    def choose_fonts(self) -> Sheet:
        families, _ = fonts_for(self.characters())
        for text in self.findobj(Text) if len(families) > 1 else ():
            text.set_fontfamily(families)
        return self


def colour_map(*ends: Colour) -> Colormap:
    """From white to one colour, or from one through white to another."""
    stops = [*ends[:-1], (255, 255, 255), ends[-1]]
    return LinearSegmentedColormap.from_list("scores", np.array(stops) / 255)


def one_panel(height: float = 3.2, width: float = PANEL_INCHES) -> tuple[Sheet, Axes]:
    sheet = Sheet(figsize=(width, height), layout="constrained")
    return sheet, sheet.add_subplot()


@cache
def _coverage(path: str) -> frozenset[int]:
    font = ft2font.FT2Font(path)
    return frozenset(font.get_charmap()) if font.scalable else frozenset()


@cache
def _add_new_fonts() -> None:
    """Matplotlib lists the system's fonts once, and misses any that were installed later."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError):  # Bitmap fonts, which it cannot draw.
            font_manager.fontManager.addfont(path)


def fonts_for(text: str) -> tuple[list[str], str]:
    """Installed families that cover the text, and the characters that none of them has."""
    families = [FONT]
    missing = {ord(character) for character in text if character.isprintable()}
    missing -= _coverage(str(font_manager.findfont(FONT)))
    if missing:
        _add_new_fonts()
    upright = [
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal"
        and font.weight in (400, "normal")
        and "Last Resort" not in font.name
    ]
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, "SC" not in font.name)):
        if missing and font.name not in families and (covered := missing & _coverage(font.fname)):
            families.append(font.name)
            missing -= covered
    return families, "".join(map(chr, sorted(missing)))


def font_advice(text: str) -> list[str]:
    if not (missing := fonts_for(text)[1]):
        return []
    return [
        f"The figures show boxes for {missing[:8]}, which no installed font can draw. Install Noto "
        "Sans CJK for Chinese, Japanese and Korean, or Symbola for emoji (on Debian, "
        "fonts-noto-cjk and fonts-symbola), and make the figures again."
    ]
