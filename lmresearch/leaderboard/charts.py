"""The look of every chart, and turning a Vega-Lite specification into a file."""

import importlib.metadata
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import vl_convert

from lmresearch.support.errors import UserError
from lmresearch.support.files import atomic, cache_folder

Spec = dict[str, Any]

IMAGE_SUFFIXES = ".pdf", ".svg", ".png"
POINTS_PER_INCH, PNG_DPI = 72, 300
EXPORTS = "window.vegaEmbed = vegaEmbed;"  # all that the page needs of the bundle
LOG_RATIO = 8  # of the largest value to the smallest, from which an axis is logarithmic
# Okabe and Ito's colours, which stay apart for colour-blind readers, without the pale yellow.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
TITLES = {
    "valid": "validation bits per byte",
    "test": "test bits per byte",
    "evaluated": "bits per byte",
    "perplexity": "test perplexity",
    "unknown": "share of unknown test tokens",
    "pairs": "accuracy on minimal pairs",
    "difference": "validation difference, bits per byte",
    "test_difference": "test difference, bits per byte",
    "context": "context, tokens",
    **dict.fromkeys(["tokens", "train_tokens"], "training tokens"),
    **dict.fromkeys(["seconds", "train_seconds"], "training seconds"),
    **dict.fromkeys(["flops", "train_flops"], "training FLOPs"),
}
# Large numbers are shortened, but 0.5 is not "500m".
NUMBER_FORMAT = "format(datum.value, abs(datum.value) >= 10000 ? '.3~s' : '.6~g')"
# A log axis is labelled at 1, 2, 5, 10 and so on. A linear one keeps one number of decimals.
LABELS = {
    "log": f"test(/^[125]e/, format(datum.value, '.2~e')) ? {NUMBER_FORMAT} : ''",
    "linear": f"abs(datum.value) >= 10000 ? {NUMBER_FORMAT} : datum.label",
}


def theme(font_size: float) -> Spec:
    text = {"labelFontSize": font_size, "titleFontSize": font_size + 1, "titleFontWeight": "normal"}
    lines = {"gridColor": "#e6e6e6", "domainColor": "#444", "tickColor": "#444", "gridWidth": 0.5}
    return {
        "font": "Helvetica, Arial, Liberation Sans, sans-serif",
        "background": "white",
        "view": {"stroke": None},
        "axis": text | lines | {"labelOverlap": "greedy", "labelSeparation": 6, "tickSize": 3},
        "axisQuantitative": {"labelFlush": False},
        "legend": text | {"labelLimit": 420, "symbolLimit": 0},
    }


def require_image_name(output: Path) -> None:
    if output.suffix.lower() not in IMAGE_SUFFIXES:
        raise UserError(f"{output} must end in one of {', '.join(IMAGE_SUFFIXES)}.")


def save(spec: Spec, output: str | Path) -> None:
    """As PDF, SVG or PNG, by the file's name."""
    require_image_name(output := Path(output).expanduser())
    match output.suffix.lower():
        case ".pdf":
            image = vl_convert.vegalite_to_pdf(spec)
        case ".svg":
            image = vl_convert.vegalite_to_svg(spec).encode()
        case _:
            image = vl_convert.vegalite_to_png(spec, ppi=PNG_DPI)
    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic(output) as draft:
        draft.write_bytes(image)


def browser_script() -> str:
    """Vega and Vega-Lite as one script. Bundling them takes seconds, so it is kept."""
    kept = cache_folder() / f"vega-embed-{importlib.metadata.version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text()
    script = vl_convert.javascript_bundle(EXPORTS)
    with suppress(OSError):  # ranking runs needs no cache
        kept.parent.mkdir(parents=True, exist_ok=True)
        with atomic(kept, sync=True) as draft:
            draft.write_text(script)
    return script
