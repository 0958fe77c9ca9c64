"""The report's drawn charts. Its bars and matrices are plain tables."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from hf_vqa.report.coverage import CoveragePoint
from hf_vqa.report.evidence import COLOURS, data_uri

GREY = "#6b7280"
LABEL_PLACES = [
    ((5, 0), "left", "center"),
    ((-5, 0), "right", "center"),
    ((0, 5), "center", "bottom"),
    ((0, -5), "center", "top"),
]


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


@contextmanager
def chart_style() -> Iterator[None]:
    """Text is never read as mathematics, so that "$5 or $6" stays a price."""
    settings = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "svg.hashsalt": "hf_vqa"}
    with rc_context(settings | {"axes.spines.top": False, "axes.spines.right": False}):  # type: ignore[arg-type]
        yield


@chart_style()
def calibration_chart(curve: Sequence[Mapping[str, float]]) -> str:
    confidence, accuracy, count = (
        np.array([it[name] for it in curve]) for name in ("confidence", "accuracy", "count")
    )
    figure = Figure((5.6, 3.8), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 102), ylim=(0, 103), xlabel="Confidence (%)", ylabel="Accuracy (%)")
    axes.bar(confidence // 10 * 10 + 5, 100 * count / count.sum(), 9, color="#e5e7eb", label="Share of the questions")
    axes.plot([0, 100], [0, 100], "--", color=GREY, linewidth=1, label="Perfect calibration")
    axes.plot(confidence, accuracy, "o-", color=COLOURS[0], label="This model", clip_on=False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9, columnspacing=1)
    return _as_uri(figure)


@chart_style()
def coverage_chart(curve: Sequence[CoveragePoint]) -> str:
    figure = Figure((5.6, 3.8), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 102), ylim=(0, 103), xlabel="Questions answered (%)", ylabel="Accuracy (%)")
    _, answered, accuracy = zip(*curve, strict=True)
    axes.axhline(accuracy[-1], linestyle="--", color=GREY, linewidth=1, label="Declining at random")
    axes.plot(answered, accuracy, color=COLOURS[0], label="Surest answers first")
    for point in (point for point in curve if point.threshold == 0):
        axes.plot(point.answered, point.accuracy, "o", color=COLOURS[1], label="By default", clip_on=False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9, columnspacing=1)
    return _as_uri(figure)


@chart_style()
def sharing_chart(names: Sequence[str], weights: np.ndarray) -> str:
    """DAG's Fig. 7: t-SNE of (groups, candidates) `weights`. Where labels would collide, the earlier one is kept."""
    from sklearn.manifold import TSNE

    points = TSNE(perplexity=min(10, len(names) / 2), init="random", random_state=0).fit_transform(weights)
    figure = Figure((7.6, 6))
    renderer = FigureCanvasAgg(figure).get_renderer()
    axes = figure.add_axes((0.12, 0.03, 0.76, 0.94))
    axes.set_axis_off()
    axes.scatter(points[:, 0], points[:, 1], c=weights.argmax(1) % 10, cmap="tab10", vmin=0, vmax=10, s=30)
    axes.autoscale_view()
    taken = [Bbox([centre - 4, centre + 4]) for centre in axes.transData.transform(points)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with fonts of its own
        for name, point in zip(names, points, strict=True):
            for shift, across, up in LABEL_PLACES:
                label = axes.annotate(clipped(name, 20), point, shift, textcoords="offset points", ha=across, va=up)
                if not (extent := label.get_window_extent(renderer)).count_overlaps(taken):
                    taken.append(extent)
                    break
                label.remove()
        return _as_uri(figure)


def _as_uri(figure: Figure) -> str:
    figure.savefig(buffer := BytesIO(), format="svg", metadata={"Date": None})
    return data_uri(buffer.getvalue(), "image/svg+xml")
