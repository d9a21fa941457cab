// Filtering, sorting and picking rows. Users' text enters the page only as text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const tableRow = (heading, cells, tag = "td") =>
  element("tr", "", element("th", "", heading), ...cells.map((cell) => element(tag, "", cell)));

function copyable(what, text) {
  const code = element("code", "", text);
  const button = element("button", "", `Copy ${what}`);
  button.ariaLive = "polite";
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a page served over plain HTTP has no clipboard
      button.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (button.textContent = `Copy ${what}`), 2000);
  });
  return element("div", "copy", code, button);
}

function showDetails(row) {
  const dialog = document.querySelector("dialog");
  const settings = Object.entries(row.settings).map(([key, value]) => tableRow(key, [value]));
  dialog.querySelector("h2").textContent = `${row.rank}. ${row.label}`;
  dialog.querySelector("div").replaceChildren(
    ...row.folders.map((folder) => copyable("folder", folder)),
    copyable("settings", row.overrides),
    row.isRecipe ? "" : element("p", "", "This row builds on other runs, so its settings alone may not train it."),
    element("table", "", ...settings),
  );
  dialog.showModal();
}

const UNITS = { k: 1e3, m: 1e6, g: 1e9, t: 1e12, p: 1e15 };

/** A word may be any part of a row. In `key=a,b` or `key<5M`, a setting's group may be left out. */
function matches(row, word) {
  if (word.startsWith("-")) return word === "-" || !matches(row, word.slice(1));
  const [, key, sign, wanted] = word.match(/^([\w.]+)(!=|<=|>=|=|<|>)(.*)$/) ?? [];
  if (!key) return row.searched.includes(word);
  const values = row.named.filter(([name]) => name === key || name.endsWith(`.${key}`)).map(([, value]) => value);
  if (!wanted) return values.length > 0;
  const isListed = values.some((value) => value === wanted || wanted.split(",").includes(value));
  if (sign === "=" || sign === "!=") return isListed === (sign === "=");
  const limit = parseFloat(wanted) * (UNITS[wanted.at(-1)] ?? 1);
  const direction = sign.startsWith("<") ? -1 : 1;
  return values.map(parseFloat).some((value) => direction * (value - limit) > 0 || (sign.endsWith("=") && value === limit));
}

class Board {
  constructor(section) {
    const find = (selector) => section.querySelector(selector);
    Object.assign(this, { find, split: section.dataset.split, pointed: 0, body: find("tbody") });
    this.rows = JSON.parse(find("script").textContent);
    this.rows.forEach((row, i) => this.connect(row, this.body.rows[i]));
    this.plots = [...section.querySelectorAll("figure")].map((figure) => new Plot(figure, this));
    for (const header of section.querySelectorAll("thead th")) {
      header.addEventListener("click", () => this.sort(header));
    }
    find("[type=search]").addEventListener("input", () => this.filter());
    find(".only-picked").addEventListener("change", () => this.filter());
    this.body.addEventListener("mouseleave", () => this.point(0));
    this.body.addEventListener("focusout", () => this.point(0));
    this.body.addEventListener("keydown", (event) => this.moveFocus(event));
    addEventListener("pageshow", () => (this.filter(), this.compare())); // a browser refills forms
  }

  connect(row, tr) {
    Object.assign(row, { tr, box: tr.querySelector("input") });
    const settings = Object.entries(row.settings);
    const figures = [...tr.querySelectorAll("[data-column]")].map(({ dataset }) => [dataset.column, dataset.value]);
    row.named = [...settings, ...figures].map(([key, value]) => [key, value.toLowerCase()]);
    const choices = settings.filter(([key]) => !key.includes(".")).map(([, value]) => value);
    const folders = row.folders.map((folder) => folder.split(/[/\\]/).at(-1));
    row.searched = [tr.cells[1].textContent, ...choices, ...folders].join(" ").toLowerCase();
    row.box.addEventListener("change", () => this.picksChanged());
    tr.querySelector("button").addEventListener("click", () => showDetails(row));
    for (const event of ["mouseenter", "focusin"]) tr.addEventListener(event, () => this.point(row.rank));
  }

  get shownRows() {
    return this.rows.filter((row) => !row.tr.hidden);
  }

  get pickedRows() {
    return this.rows.filter((row) => row.box.checked).sort((a, b) => a.rank - b.rank);
  }

  get pickedRanks() {
    return this.pickedRows.map((row) => row.rank);
  }

  filter() {
    const query = this.find("[type=search]").value.trim();
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const onlyPicked = this.find(".only-picked").checked;
    for (const row of this.rows) {
      row.tr.hidden = (onlyPicked && !row.box.checked) || !words.every((word) => matches(row, word));
    }
    const count = this.shownRows.length;
    const share = count < this.rows.length ? `${count} of ` : "";
    const reasons = [onlyPicked && ", picked", query && `, matching “${query}”`].filter(Boolean);
    this.find("output").textContent = `${share}${this.rows.length} rows${reasons.join("")}`;
    this.find(".no-match").hidden = count > 0;
    clearTimeout(this.redraw); // not at each key of a word
    this.redraw = setTimeout(() => this.plots.forEach((plot) => plot.draw()), 120);
  }

  /** Blank cells come last, in either direction. */
  sort(header) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const value = (tr) => tr.cells[header.cellIndex].dataset.value;
    const compare = header.classList.contains("number") ? (a, b) => a - b || 0 : new Intl.Collator("en", { numeric: true }).compare;
    const order = (a, b) => (value(a) === "") - (value(b) === "") || sign * compare(value(a), value(b));
    this.body.append(...[...this.body.rows].sort(order));
  }

  moveFocus(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const shown = [...this.body.rows].filter((tr) => !tr.hidden);
    shown[shown.indexOf(event.target.closest("tr")) + step]?.querySelector(event.target.tagName).focus();
    event.preventDefault();
  }

  /** Mark one row in the plots. From a plot, also mark it in the table and scroll to it there. */
  point(rank, isFromPlot = false) {
    if (rank === this.pointed) return;
    this.pointed = rank;
    const picked = this.pickedRanks;
    for (const plot of this.plots) plot.mark(picked, rank);
    for (const row of this.rows) row.tr.classList.toggle("pointed", isFromPlot && row.rank === rank);
    const [tr, box] = [this.find(".pointed"), this.find(".scroll")];
    if (tr) box.scrollTop += tr.getBoundingClientRect().bottom + 60 - box.getBoundingClientRect().bottom;
  }

  toggle(rank) {
    const { box } = this.rows.find((row) => row.rank === rank);
    box.checked = !box.checked;
    this.picksChanged();
  }

  picksChanged() {
    for (const plot of this.plots) plot.mark(this.pickedRanks, this.pointed);
    if (this.find(".only-picked").checked) this.filter();
    this.compare();
  }

  /** The picked rows side by side: their figures, and the settings in which they differ. */
  compare() {
    const rows = this.pickedRows;
    this.find("nav a:last-child").textContent = `Compare ${rows.length || ""} picked ${rows.length === 1 ? "row" : "rows"}`;
    this.find(".hint").hidden = rows.length > 1;
    if (!rows.length) return this.find(".comparison").replaceChildren();

    const figures = [...rows[0].tr.cells].slice(2).map(({ cellIndex, dataset }) => {
      const texts = rows.map((row) => row.tr.cells[cellIndex].textContent);
      return texts.some(Boolean) && tableRow(dataset.label, texts);
    });
    const keys = new Set(rows.flatMap((row) => Object.keys(row.settings)));
    const settings = [...keys].map((key) => {
      const values = rows.map((row) => row.settings[key]);
      // A setting that only one kind of model has is listed if those rows differ in it.
      const differs = new Set(values.filter((value) => value !== undefined)).size > 1;
      const isChoice = !key.includes(".") && values.includes(undefined);
      return (differs || isChoice) && tableRow(key, values.map((value) => value ?? ""));
    });
    const head = element("thead", "", tableRow("", rows.map((row) => `${row.rank}. ${row.label}`), "th"));
    const body = element("tbody", "", ...[...figures, ...settings].filter(Boolean));
    const clear = element("button", "controls", "Clear the picks");
    clear.addEventListener("click", () => {
      for (const row of rows) row.box.checked = false;
      this.picksChanged();
      this.find(".picked").focus();
    });
    const command = `lmresearch compare ${rows.map((row) => row.quotedFolder).join(" ")}`;
    this.find(".comparison").replaceChildren(element("table", "", head, body), rows.length === 2 ? copyable("command", command) : "", clear);
  }
}

for (const section of document.querySelectorAll(".board")) new Board(section);
