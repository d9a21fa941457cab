// The page's plots, in Vega-Lite. A plot shows the rows that the table shows.

const look = JSON.parse(document.getElementById("look").textContent);
const NEAR = 7; // pixels: about the width of a point
const LEADING_CURVES = 7;
const HEIGHT = 260;
const LEGEND_ROWS = 20; // in a saved plot

function axis(field, title, values) {
  const isLog = field === "x" && title !== "rank" && Math.max(...values) >= look.logRatio * Math.min(...values);
  const type = isLog ? "log" : "linear";
  return {
    field,
    title: look.titles[title] ?? title,
    type: "quantitative",
    scale: { type, zero: isLog ? undefined : false, nice: false, padding: field === "x" ? 26 : 14 },
    axis: { tickCount: 6, labelExpr: look.labels[type], ...(title === "rank" && { tickMinStep: 1 }) },
  };
}

/** A point for each row or, in learning curves, for each of its validations. */
function pointsOf(rows, kind, key) {
  const points = rows.flatMap(({ rank, label, colour, ...row }) => {
    const own = kind === "curves" ? row.curve : [{ ...row, rank, value: row.score }];
    const name = `${rank}. ${label}`;
    return own.map((p, i) => ({ rank, name, colour, x: p[key], y: p.value, isLast: i === own.length - 1 }));
  });
  return points.filter((point) => point.x > 0 && point.y !== null).sort((a, b) => b.rank - a.rank);
}

/** Scores far above the rest go to the top edge, so that they do not squeeze the rest together. */
function withOutliersAtTheTop(points) {
  const scores = points.map((point) => point.y).sort((a, b) => a - b);
  const [best, quartile] = [scores[0], scores[Math.floor(0.75 * scores.length)]];
  const highest = scores.findLast((score) => score <= quartile + (quartile - best));
  const top = highest > best ? highest + 0.1 * (highest - best) : Infinity;
  return points.map((point) => ({ ...point, drawnY: Math.min(point.y, top), isAbove: point.y > top }));
}

/** Each point gets the smallest sideways `shift`, in pixels, at which it covers no better one. */
function dodged(points, isLog, width, height) {
  const pixels = (values, size) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return values.map((value) => (size * (value - low)) / (high - low || 1));
  };
  const xs = pixels(points.map((point) => (isLog ? Math.log(point.x) : point.x)), width);
  const ys = pixels(points.map((point) => point.drawnY), height);
  const taken = [];
  for (let i = points.length - 1; i >= 0; i--) {
    const isFree = (shift) => taken.every(([x, y]) => Math.hypot(xs[i] + shift - x, ys[i] - y) >= NEAR - 1);
    points[i].shift = [0, 1, -1, 2, -2, 3, -3].map((steps) => steps * NEAR).find(isFree) ?? 0;
    taken.push([xs[i] + points[i].shift, ys[i]]);
  }
  return points;
}

/** `named` are the points whose rows get a legend, which a plot needs once it leaves the page. */
function specOf(points, kind, key, split, width, picked, named = []) {
  const isCurves = kind === "curves";
  const place = {
    x: axis("x", key, [...new Set(points.map((point) => point.x))]),
    y: axis("drawnY", split, []),
  };
  const values = isCurves
    ? points.map((point) => ({ ...point, drawnY: point.y, shift: 0 }))
    : dodged(withOutliersAtTheTop(points), place.x.scale.type === "log", width - 110, HEIGHT - 75);
  const colours = new Map(named.map((point) => [point.name, point.colour]));
  const color = { field: "colour", type: "nominal", scale: null };
  const isMarked = "(indexof(picked, datum.rank) >= 0 || datum.rank === pointed)";
  // Among many curves, the best few stand out until the reader marks others.
  const ranks = [...new Set(points.map((point) => point.rank))].reverse();
  const isCrowded = isCurves && ranks.length > LEGEND_ROWS;
  const standsOut = `!(length(picked) || pointed) && datum.rank <= ${isCrowded ? ranks[LEADING_CURVES - 1] : ranks.at(-1)}`;
  const opacity = { expr: `${isMarked} || ${standsOut} ? 0.9 : ${isCrowded ? 0.1 : 0.25}` };
  let count = 0;
  const layer = (mark, filter, encoding) => ({
    name: `${filter.includes(isMarked) ? "marked" : "plain"}${count++}`,
    mark: { ...mark, xOffset: { expr: "datum.shift" } },
    transform: [{ filter }],
    encoding: { ...place, color, tooltip: { field: "rank" }, ...encoding },
  });
  const end = { type: "point", filled: true, size: 50, shape: { expr: "datum.isAbove ? 'triangle-up' : 'circle'" }, opacity };
  const detail = { detail: { field: "rank" } };
  const layers = [
    isCurves && layer({ type: "line", strokeWidth: 1.5, opacity }, "true", detail),
    isCurves && layer({ type: "line", strokeWidth: 3 }, isMarked, detail),
    isCurves && !isCrowded && layer({ type: "circle", size: 16, opacity }, "!datum.isLast"),
    { ...layer(end, "datum.isLast"), name: "ends" },
    layer({ type: "circle", size: 480, opacity: 1, fill: "white", strokeWidth: 2.5 }, `datum.isLast && ${isMarked}`, {
      color: undefined,
      stroke: color,
    }),
    layer({ type: "text", fontWeight: "bold", fontSize: 11 }, `datum.isLast && ${isMarked}`, {
      color: { value: "#0f172a" },
      text: { field: "rank" },
    }),
    colours.size && {
      mark: { type: "circle", opacity: 0 },
      transform: [{ filter: "false" }],
      encoding: {
        color: {
          field: "name",
          type: "nominal",
          scale: { domain: [...colours.keys()], range: [...colours.values()] },
          legend: { title: null, symbolOpacity: 1 },
        },
      },
    },
  ];
  return {
    width,
    padding: { left: 4, top: 4, bottom: 4, right: 12 },
    height: colours.size ? 320 : HEIGHT,
    autosize: colours.size ? "pad" : { type: "fit", contains: "padding" },
    description: `${place.y.title} against ${place.x.title}. The table has the same figures.`,
    config: { ...look.theme, mark: { aria: false } },
    params: [{ name: "picked", value: picked }, { name: "pointed", value: 0 }],
    data: { values },
    layer: layers.filter(Boolean),
    resolve: { scale: { color: "independent" } },
  };
}

/** Vega-Lite cannot place labels, so this adds each rank beside its point wherever there is room. */
function withRanks(compiled) {
  compiled.marks.splice(compiled.marks.findIndex((mark) => mark.name === "ends_marks") + 1, 0, {
    type: "text",
    from: { data: "ends_marks" },
    interactive: false,
    aria: false,
    encode: { enter: { text: { signal: "'\u2009' + datum.datum.rank + '\u2009'" }, fontSize: { value: 10 }, fill: { value: "#334155" } } },
    transform: [{ type: "label", size: { signal: "[width, height]" }, offset: [1], sort: { field: "datum.datum.rank" } }],
  });
  // A mark that appears under the pointer must not take the pointer from the point that it marks.
  for (const mark of compiled.marks.flatMap((outer) => outer.marks ?? [outer])) {
    if (mark.name?.startsWith("marked")) mark.interactive = false;
  }
  return compiled;
}

async function viewOf(box, spec, tooltip = false) {
  const options = { renderer: "svg", actions: false, patch: withRanks, tooltip, logLevel: 1 }; // errors only
  return (await vegaEmbed(box, JSON.parse(JSON.stringify(spec)), options)).view;
}

class Plot {
  constructor(figure, board) {
    Object.assign(this, { board, kind: figure.dataset.kind });
    this.box = figure.querySelector(".chart");
    this.select = figure.querySelector("select");
    this.select.addEventListener("change", () => this.draw());
    for (const button of figure.querySelectorAll("[data-save]")) {
      button.addEventListener("click", () => this.save(button.dataset.save));
    }
    new ResizeObserver(() => this.width !== this.box.clientWidth && this.draw()).observe(this.box);
  }

  spec(width, named) {
    return specOf(this.points, this.kind, this.select.value, this.board.split, width, this.board.pickedRanks, named);
  }

  async draw() {
    this.view?.finalize();
    this.view = null;
    this.width = this.box.clientWidth;
    this.points = pointsOf(this.board.shownRows, this.kind, this.select.value);
    const fresh = document.createElement("div");
    this.box.replaceChildren(this.points.length ? fresh : "None of the rows shown has this figure.");
    if (!this.points.length) return;
    const spec = this.spec(this.width);
    this.drawn = spec.data.values;
    const view = await viewOf(fresh, spec, (_, event, item, value) => this.point(event, value && item));
    if (!fresh.isConnected) return view.finalize(); // a later drawing has replaced this one
    this.view = view.addEventListener("click", (_, item) => item?.datum?.rank && this.board.toggle(item.datum.rank));
    this.mark(this.board.pickedRanks, this.board.pointed);
  }

  mark(picked, pointed) {
    this.view?.signal("picked", picked).signal("pointed", pointed).runAsync();
  }

  /** Name the row under the pointer, and those whose points it covers. */
  point(event, item) {
    const tooltip = document.getElementById("tooltip");
    tooltip.hidden = !item;
    this.board.point(item ? item.datum.rank : 0, true);
    if (!item || !this.view) return;
    const [x, y] = ["x", "y"].map((name) => this.view.scale(name));
    const distance = (a, b) => Math.hypot(x(a.x) + a.shift - x(b.x) - b.shift, y(a.drawnY) - y(b.drawnY));
    const isCovered = (point) => point.rank !== item.datum.rank && distance(point, item.datum) < NEAR - 2;
    const others = this.drawn.filter(isCovered);
    const line = (point) => `${point.name}: ${point.y.toFixed(4)}`;
    const lines = [item.mark.marktype === "line" ? item.datum.name : line(item.datum), ...others.reverse().map(line)];
    tooltip.textContent = lines.slice(0, 12).join("\n") + (lines.length > 12 ? `\nand ${lines.length - 12} more` : "");
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 4))}px`;
    tooltip.style.top = `${Math.max(0, event.clientY - tooltip.offsetHeight - 14)}px`;
  }

  async save(format) {
    if (!this.view) return;
    const ends = this.points.filter((point) => point.isLast).reverse();
    const picked = ends.filter((point) => this.board.pickedRanks.includes(point.rank));
    const named = (picked.length && ends.length > LEGEND_ROWS ? picked : ends).slice(0, LEGEND_ROWS);
    const view = await viewOf(document.createElement("div"), this.spec(480, named));
    const href = await view.toImageURL(format, format === "png" ? 3 : 1);
    view.finalize();
    Object.assign(document.createElement("a"), { href, download: `${this.kind}-${this.select.value}.${format}` }).click();
  }
}
