"""The style of the reports' plots, and their form as SVG images."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, RED = "#1f6fd0", "#d9730d", "#8a8f98", "#c62f2f"
_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "date.converter": "concise",
    "grid.color": "#e6e8eb",
    "font.family": "sans-serif",
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "svg.hashsalt": "streamcl",
    "text.parse_math": False,  # A label with dollar signs is no formula.
}


def rendered(drawn: Iterable[tuple[str, Axes]]) -> list[tuple[str, bytes]]:
    """Each plot with its caption. They must be drawn as they are asked for, to get the style."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        return [(caption, _svg(axes)) for caption, axes in drawn]


def new_figure(height: float = 3.0) -> Figure:
    return Figure(figsize=(6.4, height), layout="constrained")


def with_legend(axes: Axes) -> Axes:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
    return axes


def _svg(axes: Axes) -> bytes:
    image = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
