"""`lmresearch plot`: a figure for a paper, as a Vega-Lite specification."""

import re
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

from lmresearch.leaderboard import charts
from lmresearch.leaderboard.boards import Leaderboard
from lmresearch.leaderboard.charts import COLOURS, LOG_RATIO, POINTS_PER_INCH, TITLES, Spec
from lmresearch.leaderboard.labels import spelled
from lmresearch.leaderboard.selection import ABSENT, column_names
from lmresearch.leaderboard.series import Drawing, drawing
from lmresearch.support.console import note, one_line
from lmresearch.support.errors import UserError

Scale = Literal["auto", "linear", "log"]

FONT_SIZE = 9  # points
MOST_TICKS = 9  # up to so many swept values, each gets a tick
MOST_SERIES = 35  # that colours and shapes can tell apart
SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down"]
BAR = "M-1.5,-0.2h3v0.4h-3z"  # in the legend, for a level line
DASHES = [[1, 0], [5, 2], [1.5, 1.5], [6, 2, 1.5, 2], [9, 3]]
SIZES = "parameters", "context", "tokens", "flops", "train_tokens", "train_flops"


def plot(
    leaderboard: Leaderboard,
    x: str,
    y: str | None = None,
    by: Sequence[str] = (),
    output: str | Path | None = None,
    *,
    x_scale: Scale = "auto",
    y_scale: Scale = "auto",
    x_label: str | None = None,
    y_label: str | None = None,
    width: float = 3.4,
    height: float = 2.3,
) -> Spec:
    """The arguments are those of `lmresearch plot`. With `output`, the figure is also saved."""
    if not (0.5 <= width <= 20 and 0.5 <= height <= 20):
        raise UserError("The width and the height are in inches, from 0.5 to 20.")
    split = leaderboard.boards[0].split if leaderboard.boards else "valid"
    y, by = y or split, column_names(by)
    found = drawing(leaderboard, x, y, by)
    for text in found.notes:
        note(f"Note: {text}")

    placed = [mark for mark in found.marks if mark.x is not ABSENT]
    is_numeric = all(type(mark.x) in (int, float) for mark in placed)
    is_setting = x == "seed" or any(
        x in row["settings"] for board in leaderboard.boards for row in board.rows
    )
    if is_numeric:
        across = _number_axis("x", [mark.x for mark in placed], x_scale, ticks_at_values=is_setting)
    else:
        across = _name_axis([spelled(m.x) for m in sorted(placed, key=_name_order)])
    up = _number_axis("y", [mark.y for mark in found.marks], y_scale, ticks_at_values=False)
    across["title"] = one_line(x_label or _title(x, split))
    up["title"] = one_line(y_label or _title(y, split))
    is_joined = is_numeric and (found.are_curves or is_setting or x in SIZES)
    spec = {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "width": width * POINTS_PER_INCH,
        "height": height * POINTS_PER_INCH,
        "config": charts.theme(FONT_SIZE),
        "data": {"values": _records(found, is_numeric, up["scale"]["type"] == "log")},
        "layer": _layers(found, across, up, one_line(", ".join(by)), is_joined),
    }
    if output:
        charts.save(spec, output)
    return spec


def _records(found: Drawing, is_numeric: bool, is_log: bool) -> list[dict[str, Any]]:
    records = []
    for mark in found.marks:
        x = None if mark.x is ABSENT else mark.x if is_numeric else one_line(spelled(mark.x))
        low = mark.y / 2 if is_log and mark.low <= 0 else mark.low  # a log axis never reaches 0
        records.append(mark._asdict() | {"series": one_line(mark.series), "x": x, "low": low})
    return records


def _layers(found: Drawing, x: Spec, y: Spec, legend_title: str, is_joined: bool) -> list[Spec]:
    """Each series has its own colour, and for print without colour, its own shape and dashes."""
    names = sorted({one_line(mark.series) for mark in found.marks}, key=_natural_order)
    if len(names) > MOST_SERIES:
        raise UserError(
            f"{len(names)} series cannot be told apart. Group them with --by, or keep fewer with "
            "--where."
        )
    # The legend shows a curve by its line, and any other series by its points.
    symbol = {"symbolType": "stroke", "symbolSize": 400, "symbolStrokeWidth": 1.3}
    if not found.are_curves:
        symbol = {"symbolSize": 50, "symbolStrokeWidth": 0}
    legend = {"title": legend_title or None, "symbolOpacity": 1, **symbol} if any(names) else None
    levels = {one_line(mark.series) for mark in found.marks if mark.x is ABSENT}
    shapes = [BAR if name in levels else shape for name, shape in zip(names, cycle(SHAPES))]

    def by_series(values: list[Any], shown: bool = True) -> Spec:
        field = {"field": "series", "type": "nominal", "scale": {"domain": names, "range": values}}
        return field | {"legend": legend if shown else None}

    def layer(mark: Spec, encoding: Spec, condition: str = "isValid(datum.x)") -> Spec:
        return {"mark": mark, "encoding": encoding, "transform": [{"filter": condition}]}

    level = {"y": y, "color": by_series(COLOURS)}
    place = level | {"x": x}
    if x["type"] == "nominal":
        place["xOffset"] = {"field": "series", "type": "nominal", "sort": names}
    ends = {end: place | {"y": y | {"field": end}} for end in ("low", "high")}
    spread = ends["low"] | {"y2": {"field": "high"}}
    has_spread = "isValid(datum.x) && datum.high > datum.low"
    dashes, line = {"strokeDash": by_series(DASHES, found.are_curves)}, {"strokeWidth": 1.3}

    layers = [layer({"type": "rule", **line}, level | dashes, "!isValid(datum.x)")]
    if is_joined:
        layers.append(layer({"type": "line", **line}, place | dashes))
    dot = {"type": "point", "filled": True, "opacity": 1}
    if found.are_curves:  # a dot keeps a curve of one point in sight
        layers.append(layer(dot | {"size": 5}, place))
        return [layer({"type": "area", "opacity": 0.2}, spread, has_spread), *layers]
    cap = {"type": "tick", "orient": "horizontal", "size": 7, "thickness": 0.8, "opacity": 1}
    layers.append(layer({"type": "rule", "strokeWidth": 0.8}, spread, has_spread))
    layers += [layer(cap, end, has_spread) for end in ends.values()]
    return [*layers, layer(dot | {"size": 22}, place | {"shape": by_series(shapes)})]


def _number_axis(field: str, values: list[float], scale: Scale, ticks_at_values: bool) -> Spec:
    is_positive = min(values) > 0
    if scale == "log" and not is_positive:
        raise UserError(f"--{field}-scale log needs values above 0, and one is {min(values):g}.")
    if scale == "auto":
        scale = "log" if is_positive and max(values) >= LOG_RATIO * min(values) else "linear"
    is_wide_log = scale == "log" and max(values) >= LOG_RATIO * min(values)
    axis: Spec = {"tickCount": 6, "labelExpr": charts.LABELS["log" if is_wide_log else "linear"]}
    if ticks_at_values and len({*values}) <= MOST_TICKS:
        axis = {"values": sorted({*values}), "labelExpr": charts.NUMBER_FORMAT}
    return {
        "field": field,
        "type": "quantitative",
        "scale": {"type": scale, "zero": False, "nice": False, "padding": 8},
        "axis": axis,
    }


def _name_axis(names: list[str]) -> Spec:
    names = [*dict.fromkeys(map(one_line, names))]
    angle = -35 if sum(map(len, names)) > 36 else 0
    axis = {"labelAngle": angle, "labelOverlap": False}
    return {"field": "x", "type": "nominal", "scale": {"domain": names}, "axis": axis}


def _name_order(mark: Any) -> tuple[bool, float]:
    """Numbers in their order, then names by their scores."""
    is_number = type(mark.x) in (int, float)
    return not is_number, mark.x if is_number else mark.y


def _natural_order(name: str) -> list[Any]:
    """So that width 64 comes before width 128, and a series keeps its colour between figures."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)", name)
    return [float(part) if i % 2 else part for i, part in enumerate(parts)]


def _title(column: str, split: str) -> str:
    if column in TITLES:
        title = TITLES[column]
        return (
            title
            if split == "valid" or column == "test"
            else re.sub("test |validation (?=diff)", "", title)
        )
    first, _, rest = column.partition(".")
    texts = {"valid": "validation", "train": "training", "test": "test"}
    return f"{texts[first]} {rest.replace('_', ' ')}" if first in texts else column
