// The panes of source lines and of instructions.

/** A list in which a click or the arrow keys choose a row. Enter or a double click goes further. */
class Rows {
  constructor(root) {
    Object.assign(this, { root, rows: [] });
    const rowOf = (event) => this.rows.find((it) => it.contains(event.target));
    root.addEventListener("click", (event) => rowOf(event)?.choose(false));
    root.addEventListener("dblclick", (event) => rowOf(event)?.choose(true));
    root.addEventListener("keydown", (event) => {
      const moves = { ArrowUp: -1, ArrowDown: 1, PageUp: -15, PageDown: 15, Home: -1e9, End: 1e9, Enter: 0 };
      if (!(event.key in moves) || !this.rows.length) return;
      event.preventDefault();
      const at = clamp(this.rows.indexOf(this.current) + moves[event.key], 0, this.rows.length - 1);
      this.rows[at].choose(event.key === "Enter");
    });
  }

  /** Those elements that have a `choose` function are the rows. */
  fill(elements) {
    this.rows = elements.filter((it) => it.choose);
    this.rows.forEach((it, k) => Object.assign(it, { role: "option", id: `${this.root.id}-${k}` }));
    this.root.replaceChildren(...elements);
  }

  /** Scrolls this list alone, and only if the row is out of sight. */
  select(row) {
    const { root } = this;
    this.current?.removeAttribute("aria-selected");
    root.removeAttribute("aria-activedescendant");
    if (!(this.current = row)) return;
    row.setAttribute("aria-selected", "true");
    root.setAttribute("aria-activedescendant", row.id);
    const top = row.offsetTop - root.scrollTop;
    if (top < 0 || top + row.offsetHeight > root.clientHeight) root.scrollTop = row.offsetTop - root.clientHeight / 2;
  }
}

/** Each state of a line or an instruction has a sign beside its colour. */
const STATES = {
  never: ["×", "never ran"],
  ran: ["·", "ran"],
  forced: ["!", "ran only when a branch was forced"],
  tainted: ["◆", "handles a secret"],
  peaks: ["△", "has peaks above the threshold"],
  leaks: ["▲", "has a finding"],
};

/** `states` are how it ran and how it leaks. Either may be undefined. */
function codeRow(states, margin, text, properties) {
  const signs = states.map((state) => {
    const [sign, title] = STATES[state] ?? ["", ""];
    return el("span", { className: "sign", title, ariaLabel: title }, sign);
  });
  const cells = [el("span", { className: "margin" }, margin), ...signs, el("span", { className: "text" }, text), el("span", { className: "tag" })];
  return el("div", { className: `row ${states.filter((it) => it).join(" ") || "plain"}`, ...properties }, cells);
}

const LISTED = 200; // Instructions on each side of the chosen one.

class Code {
  /** `chooseLine` and `chooseInstruction` are also told whether to go to its cycles. */
  constructor(root, data, chooseLine, chooseInstruction) {
    Object.assign(this, { data, chooseLine, chooseInstruction, tags: new Map() });
    this.source = new Rows(root.querySelector(".source"));
    this.listing = new Rows(root.querySelector(".listing"));
    this.files = root.querySelector(".files");
    this.files.append(...Object.entries(data.sources).map(([file, [name]]) => el("option", { value: file, title: name }, basename(file))));
    this.files.addEventListener("change", () => this.showFile(this.files.value));
    this.mark();
  }

  /** Gives each instruction and each line its states, and its highest peak. */
  mark() {
    const { data } = this, [runs, leaks, peaks] = [new Map(), new Map(), new Map()];
    for (const [key, instructions] of data.lines) runs.set(key, instructions.some((it) => data.tainted[it]) ? "tainted" : "ran");
    data.tainted.forEach((tainted, instruction) => runs.set(instruction, tainted ? "tainted" : "ran"));
    for (const [file, line, state] of data.unrun) runs.set(lineKey({ file, line }), state);
    for (const peak of [...data.highest].sort((a, b) => Math.abs(a.t) - Math.abs(b.t))) {
      for (const key of [peak.instruction, lineKey(data.placeOf(peak.instruction))]) {
        leaks.set(key, "peaks");
        peaks.set(key, peak);
      }
    }
    for (const it of data.findings.filter(isLeak).flatMap((it) => (it.other ? [it, it.other] : [it])))
      leaks.set(lineKey(it), "leaks").set(data.instructionAt(it.address), "leaks");
    Object.assign(this, { peaks, states: (key) => [runs.get(key), leaks.get(key)] });
  }

  showFile(file) {
    const [name, lines] = this.data.sources[file];
    this.file = this.files.value = file;
    this.files.title = name;
    this.source.fill(Object.entries(lines).flatMap(([digits, text]) => {
      const place = { file, line: Number(digits) }, key = lineKey(place);
      const row = codeRow(this.states(key), digits, text, { key, choose: (go) => this.chooseLine(place, go) });
      return place.line === 1 || place.line - 1 in lines ? [row] : [el("div", { className: "gap", ariaHidden: true }, "⋯"), row];
    }));
    if (!this.source.rows.length) this.source.fill([el("p", { className: "quiet" }, `The text of ${name} is not in this report.`)]);
    this.label(this.source);
  }

  showInstructions(centre) {
    const { data } = this, elements = [];
    this.listed = [Math.max(0, centre - LISTED), Math.min(data.addresses.length, centre + LISTED)];
    for (let key = this.listed[0], last; key < this.listed[1]; key++) {
      const name = data.places[data.frames[key][0]].function;
      if (name !== last) elements.push(el("div", { className: "heading" }, (last = name)));
      const choose = (go) => this.chooseInstruction(key, go);
      elements.push(codeRow(this.states(key), hex(data.addresses[key]), data.texts[key], { key, choose }));
    }
    this.listing.fill(elements);
  }

  /** Beside each row: its part in the chosen finding, or else its highest peak. */
  label({ rows }) {
    for (const row of rows) {
      const tag = this.tags.get(row.key), peak = this.peaks.get(row.key);
      row.lastChild.textContent = tag ?? (peak ? `|t| ${Math.abs(peak.t).toFixed(0)}` : "");
      row.classList.toggle("tagged", tag !== undefined);
    }
  }

  /** Either may be undefined. `related` are the instructions of the line. */
  show(place, instruction, related) {
    const file = place?.file in this.data.sources ? place.file : (this.file ?? this.files.value);
    if (file && file !== this.file) this.showFile(file);
    if (!file) this.source.fill([el("p", { className: "quiet" }, "The firmware has no debug information, so its lines are unknown.")]);
    this.label(this.source);
    this.source.select(place && this.source.rows.find((it) => it.key === lineKey(place)));
    const centre = instruction ?? related[0] ?? this.listing.current?.key ?? 0;
    const [first, stop] = this.listed ?? [Infinity, 0];
    if (Math.max(0, centre - 20) < first || Math.min(centre + 20, this.data.addresses.length) > stop) this.showInstructions(centre);
    this.label(this.listing);
    const own = new Set(related);
    this.listing.rows.forEach((it) => it.classList.toggle("related", own.has(it.key)));
    this.listing.select(this.listing.rows.find((it) => it.key === (instruction ?? related[0])));
  }
}
