"""A report's plots, drawn without pyplot, so that no global figure or backend is touched."""

import io
import itertools
import textwrap
import threading
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nngpverify.report.data import Plot
from nngpverify.report.wording import printable

_PANEL_INCHES = (7.2, 3.6)
_MOST_TICKS = 8
_LINES = {"points": "none", "line": "-", "dashed": "--"}
_drawing = threading.Lock()  # Matplotlib's parser of tick labels is shared between figures


class ReportFigure(Figure):
    """Shows itself in Jupyter, which otherwise needs pyplot for that."""

    def _repr_png_(self) -> bytes:
        return _image(self, "png")


def figure(plots: Sequence[Plot]) -> Figure:
    """One panel for each plot, top to bottom."""
    width, height = _PANEL_INCHES
    result = ReportFigure(figsize=(width, height * max(len(plots), 0.2)), layout="constrained")
    if not plots:
        result.text(0.5, 0.5, "This report has nothing to plot.", ha="center", va="center")
    for index, plot in enumerate(plots, 1):
        _draw(plot, result.add_subplot(len(plots), 1, index))
    return result


def svg(plot: Plot) -> bytes:
    return _image(figure([plot]), "svg")


def _image(drawing: Figure, kind: str) -> bytes:
    output = io.BytesIO()
    with _drawing:
        drawing.savefig(output, format=kind)
    return output.getvalue()


def _draw(plot: Plot, axes: Axes) -> None:
    handles, hidden = [], 0
    for curve, marker in zip(plot.curves, itertools.cycle("os^vD"), strict=False):
        x, y = np.asarray(curve.x, dtype=float), np.asarray(curve.y, dtype=float)
        shown = np.isfinite(x) & np.isfinite(y)
        shown &= ((x > 0) | (not plot.log_x)) & ((y > 0) | (not plot.log_y))
        hidden += int(np.count_nonzero(~shown))
        error = None if curve.error is None else np.asarray(curve.error, dtype=float)[shown]
        handles.append(
            axes.errorbar(
                x[shown],
                y[shown],
                None if error is None else np.where(np.isfinite(error), error, np.nan),
                linestyle=_LINES[curve.style],
                marker=marker if curve.style == "points" else "_" if len(x) == 1 else "",
                markersize=4 if curve.style == "points" else 16,
                linewidth=1.2,
                capsize=2,
            )
        )
    if hidden < sum(len(curve.x) for curve in plot.curves):
        axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
    ticks = sorted({float(x) for curve in plot.curves for x in curve.x if 0 < x < np.inf})
    if plot.log_x and len(ticks) <= _MOST_TICKS:  # a few widths read better than powers of ten
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_xticks([], minor=True)
    note = f"\n({hidden} not shown: not finite, or not positive on a log axis)" if hidden else ""
    labels = [
        axes.set_title(_wrapped(plot.title, 70), loc="left", fontsize=11),
        axes.set_xlabel(_wrapped(plot.x_label, 70) + note),
        axes.set_ylabel(_wrapped(plot.y_label, 40)),
    ]
    if handles:
        names = [_wrapped(curve.label, 24) for curve in plot.curves]
        legend = axes.legend(
            handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
        )
        labels += legend.get_texts()
    for label in labels:
        label.set(parse_math=False, usetex=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" ...")
