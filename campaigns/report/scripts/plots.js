// The plots of the linked view, drawn by BokehJS. They share one axis of samples, and each zoom
// gives them no more points than they have pixels.

const BLUE = "#1f5fa8", PALE_BLUE = "#a9c3e0", ORANGE = "#d97a0b", RED = "#b3261e", GREY = "#59636e", PURPLE = "#7447c9";
const STEP_COLOURS = ["#6aaee0", "#c9e4f6", "#f0995a", "#fadfc7"];
const LABEL = { text_font: "monospace", text_font_size: "11px", text_color: "#1b1f24", text_baseline: "middle", x_offset: 3 };
const MARGIN = 64, ROW = 18, FEWEST_SAMPLES = 8;

let library;

/** Starts BokehJS, once. */
function bokeh() {
  return (library ??= inflate(document.getElementById("bokeh").textContent).then((bytes) => {
    document.head.append(el("script", { textContent: new TextDecoder().decode(bytes) }));
  }));
}

function figure(height, options) {
  const plot = Bokeh.Plotting.figure({
    frame_height: height, sizing_mode: "stretch_width", tools: [], toolbar_location: null,
    y_range: new Bokeh.Range1d(), outline_line_color: "#d9dde3", context_menu: null,
    min_border: 3, min_border_left: MARGIN, min_border_right: 8, ...options,
  });
  plot.axis.axis_line_color = plot.axis.minor_tick_line_color = plot.xgrid.grid_line_color = null;
  plot.axis.major_tick_line_color = plot.ygrid.grid_line_color = "#e7eaee";
  plot.axis.major_label_text_color = GREY;
  plot.yaxis.major_tick_out = 0;
  plot.yaxis.ticker = plot.ygrid.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 3 });
  plot.xaxis.ticker = new Bokeh.BasicTicker({ min_interval: 1, desired_num_ticks: 8 });
  plot.xaxis.formatter = new Bokeh.NumeralTickFormatter({ format: "0,0" });
  return plot;
}

/** Shows each plot in its holder. Plots that share an axis must be of one document. */
function embed(pairs) {
  const page = new Bokeh.Document({ roots: pairs.map(([plot]) => plot) });
  return Bokeh.embed.add_document_standalone(page, document.body, pairs.map(([, holder]) => holder));
}

/** Adds a glyph whose `fields` vary, and returns a function that gives it a new list of rows. */
function layer(plot, Glyph, fields, style) {
  const columns = (rows) => Object.fromEntries(fields.map((name) => [name, rows.map((it) => it[name])]));
  const source = new Bokeh.ColumnDataSource({ data: columns([]) });
  plot.add_glyph(new Glyph({ ...Object.fromEntries(fields.map((field) => [field, { field }])), ...style }), source);
  return (rows) => {
    if (rows.length || source.get_length()) source.data = columns(rows);
  };
}

function fitRange(range, values) {
  const finite = values.filter(Number.isFinite);
  const low = Math.min(...finite), high = Math.max(...finite), margin = 0.1 * (high - low) || 1;
  if (finite.length) range.setv({ start: low - margin, end: high + margin });
  return [low, high];
}

const legend = (labels) => labels.map((label, k) => el("span", { className: `key ${k ? "second" : "first"}` }, label));

class Plots {
  /** `pick` is given a sample, and the t-test on whose plot it was clicked. */
  constructor(root, data, pick) {
    Object.assign(this, { root, data, pick, run: data.runs[0], chosen: new Set(), cursors: [], painters: [], markers: [], shown: [] });
    this.range = new Bokeh.Range1d({ start: -0.5, end: data.length - 0.5 });
    if (this.run) this.addFlame();
    if (data.steps) this.addSteps(data.steps);
    data.traces.forEach((trace) => this.addTrace(trace));
    data.tests.forEach((test) => this.addTest(test));
    this.shown.slice(0, -1).forEach(([plot]) => (plot.xaxis.visible = false));
    this.range.change.connect(() => this.redraw());
    new ResizeObserver(() => root.clientWidth && root.clientWidth !== this.width && this.redraw()).observe(root);
    root.addEventListener("dblclick", () => this.show(0, data.length));
    root.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  async start() {
    cancelAnimationFrame(this.pending);
    this.paint();
    await embed(this.shown);
  }

  get span() {
    return this.range.end - this.range.start;
  }

  /** Pixels for each sample. */
  get scale() {
    return Math.max(100, this.root.clientWidth - MARGIN - 8) / this.span;
  }

  /** So many samples around this one, as far as the trace allows. */
  show(centre, span) {
    span = clamp(span, FEWEST_SAMPLES, this.data.length);
    const start = clamp(centre - span / 2, -0.5, this.data.length - 0.5 - span);
    this.range.setv({ start, end: start + span });
  }

  /** Brings a sample into sight. */
  reveal(sample) {
    if (sample < this.range.start || sample > this.range.end) this.show(sample, this.span);
  }

  /** The place on the axis that a pointer is over. */
  under({ clientX }) {
    return this.range.start + (clientX - this.root.getBoundingClientRect().left - MARGIN) / this.scale;
  }

  /** A drag across all the plots zooms them, and a click picks a sample, however long it is held. */
  drag(down, test) {
    const band = this.root.appendChild(el("div", { className: "band" })), over = new AbortController();
    const on = (type, handle) => addEventListener(type, handle, { signal: over.signal });
    const end = () => (over.abort(), band.remove());
    on("pointermove", ({ clientX }) => Object.assign(band.style, {
      left: `${Math.min(clientX, down.clientX) - this.root.getBoundingClientRect().left}px`,
      width: `${Math.abs(clientX - down.clientX)}px`,
    }));
    on("pointercancel", end);
    on("pointerup", (up) => {
      const [from, to] = [this.under(down), this.under(up)];
      end();
      if (Math.abs(up.clientX - down.clientX) > 4) this.show((from + to) / 2, Math.abs(to - from));
      else this.pick(clamp(Math.round(from), 0, this.data.length - 1), test);
    });
  }

  /** A pinch or the wheel with Ctrl zooms, and scrolling sideways pans. Else the page scrolls. */
  wheel(event) {
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (!event.ctrlKey && !sideways) return;
    event.preventDefault();
    const middle = this.range.start + this.span / 2, at = this.under(event);
    const factor = Math.max(1.005 ** clamp(event.deltaY, -100, 100), FEWEST_SAMPLES / this.span);
    if (event.ctrlKey) this.show(at + (middle - at) * factor, this.span * factor);
    else this.show(middle + sideways / this.scale, this.span);
  }

  add(title, height, { keys = [], test, ...options } = {}) {
    const plot = figure(height, { x_range: this.range, ...options });
    const holder = el("div", { className: "plot" });
    this.root.append(el("div", { className: "plot-title" }, el("b", {}, title), keys), holder);
    this.shown.push([plot, holder]);
    holder.addEventListener("pointerdown", (event) => event.button || this.drag(event, test));
    const marks = holder.appendChild(el("div", { className: "marks", style: `height: ${height}px` }));
    const mark = (className, left, right) => el("i", {
      className, style: `left: ${(left - this.range.start) * this.scale}px; width: ${(right - left) * this.scale}px`,
    });
    this.markers.push(({ visits, close }) => marks.replaceChildren(
      ...(close ? visits.map((it) => mark("visit", it.left, it.right)) : []), ...this.cursors.map((x) => mark("cursor", x, x))));
    return plot;
  }

  addFlame() {
    const flame = new Flame(this.data), rows = flame.rows + 1;
    const named = el("span"), keys = [el("span", { className: "key box" }, "the chosen line"), named];
    const plot = this.add("Functions", rows * ROW, { keys, y_range: new Bokeh.Range1d({ start: rows, end: 0 }) });
    plot.yaxis.visible = plot.ygrid.visible = false;
    const boxes = layer(plot, Bokeh.Quad, ["left", "right", "top", "bottom", "fill_color"], { line_color: "white" });
    const ticks = layer(plot, Bokeh.Quad, ["left", "right"], { top: rows - 0.8, bottom: rows - 0.2, fill_color: PURPLE, line_color: null });
    const labels = layer(plot, Bokeh.Text, ["x", "y", "text"], LABEL);
    const [, holder] = this.shown.at(-1);
    let drawn = [];
    holder.addEventListener("pointermove", (event) => {
      const x = this.under(event), row = Math.floor((event.clientY - holder.getBoundingClientRect().top - 3) / ROW);
      holder.title = drawn.find((it) => it.row === row && it.left <= x && x < it.right)?.label ?? "";
    });
    this.painters.push(({ columns, visits, close }) => {
      const { scale } = this;
      drawn = [...flame.boxes(this.run, columns, scale), ...(close ? flame.instructions(this.run, columns, this.chosen) : [])];
      boxes(drawn.map((it) => ({ ...it, top: it.row, bottom: it.row + 1, fill_color: it.colour })));
      ticks(close ? [] : visits);
      named.replaceChildren(...Array.from(new Set(drawn.filter((it) => it.row < flame.rows && it.colour !== MIXED).map((it) => it.label)), (label) =>
        el("span", { className: "key box", style: `--colour: ${flame.colour(label)}` }, label)));
      labels(this.labels(drawn));
    });
  }

  addSteps({ edges, kinds, operations }) {
    const keys = operations.map((text, k) => el("span", { className: "key box", style: `--colour: ${STEP_COLOURS[k]}` }, text));
    const plot = this.add("Steps", 1.5 * ROW, { keys, y_range: new Bokeh.Range1d({ start: 1, end: 0 }) });
    plot.yaxis.visible = plot.ygrid.visible = false;
    this.steps = Array.from(kinds, (kind, k) => (
      { left: edges[k] - 0.5, right: edges[k + 1] - 0.5, fill_color: STEP_COLOURS[kind], label: operations[kind], brief: operations[kind].slice(4).replaceAll(" ", "") }));
    const boxes = layer(plot, Bokeh.Quad, ["left", "right", "fill_color", "line_color"], { top: 0, bottom: 1 });
    const labels = layer(plot, Bokeh.Text, ["x", "text"], { ...LABEL, y: 0.55 });
    this.painters.push(() => {
      const seen = this.steps.filter((it) => it.right > this.range.start && it.left < this.range.end);
      boxes(seen.map((it) => ({ ...it, line_color: (it.right - it.left) * this.scale > 8 ? "white" : it.fill_color })));
      labels(this.labels(seen));
    });
  }

  /** Of those boxes that have room for one. */
  labels(boxes) {
    return boxes.map((it) => {
      const x = Math.max(it.left, this.range.start);
      return { x, y: it.row + 0.55, text: fitted(it, (Math.min(it.right, this.range.end) - x) * this.scale) };
    }).filter((it) => it.text);
  }

  addTrace({ title, series }) {
    const plot = this.add(title, this.data.steps ? 130 : 76, { keys: legend(series.map((it) => it.label)) });
    if (this.steps) {
      const strips = this.steps.map(({ left, right, fill_color }) => ({ x0: left, x1: right, fill_color }));
      layer(plot, Bokeh.VStrip, ["x0", "x1", "fill_color"], { fill_alpha: 0.3, line_color: null })(strips);
    }
    const lines = series.map((_, k) => layer(plot, Bokeh.Line, ["x", "y"], { line_color: k ? ORANGE : BLUE, line_alpha: 0.85, line_width: 1.2 }));
    this.painters.push(({ columns }) => {
      const curves = series.map(({ values }) => columns.filter((it) => it.first < values.length).map(({ first, stop, left, right }) => {
        let sum = 0, samples = 0;
        for (let bin = first; bin < Math.min(stop, values.length); bin++) {
          sum += values[bin] * this.data.width(bin);
          samples += this.data.width(bin);
        }
        return { x: (left + right) / 2, y: sum / samples };
      }));
      curves.forEach((points, k) => lines[k](points));
      fitRange(plot.y_range, curves.flat().map((it) => it.y));
    });
  }

  addTest(test) {
    const { order, threshold, low, spread } = test, { data } = this;
    const keys = [el("span", { className: "key threshold" }, `threshold ${threshold.toFixed(1)}`), el("span", { className: "key classic" }, "4.5")];
    const plot = this.add(`t, order ${order}`, 84, { keys, test });
    const blocks = layer(plot, Bokeh.Quad, ["left", "right", "top", "bottom", "fill_color"], { line_color: null });
    const line = layer(plot, Bokeh.Line, ["x", "y"], { line_color: BLUE });
    const dots = layer(plot, Bokeh.Scatter, ["x", "y", "fill_color"], { size: 5, line_color: null });
    layer(plot, Bokeh.HSpan, ["y"], { line_color: RED })([{ y: threshold }, { y: -threshold }]);
    layer(plot, Bokeh.HSpan, ["y"], { line_color: GREY, line_dash: "dotted" })([{ y: 4.5 }, { y: -4.5 }]);
    const own = data.findings.filter((it) => it.checks[0] === "power" && it.order === order && inScenario(it, data));
    layer(plot, Bokeh.Scatter, ["x", "y"], { size: 9, fill_color: null, line_color: RED, line_width: 1.5 })(own.map((it) => ({ x: it.sample, y: it.t })));
    this.painters.push(({ columns }) => {
      const spans = columns.filter((it) => it.first < low.length).map((column) => {
        let bottom = Infinity, top = -Infinity;
        for (let bin = column.first; bin < Math.min(column.stop, low.length); bin++) {
          bottom = Math.min(bottom, low[bin]);
          top = Math.max(top, low[bin] + spread[bin]);
        }
        const samples = column.right - column.left;
        return { ...column, bottom, top, x: column.left + samples / 2, single: samples === 1 };
      });
      const [lowest, highest] = fitRange(plot.y_range, [threshold, -threshold, ...spans.flatMap((it) => [it.bottom, it.top])]);
      const hair = (highest - lowest) / 150; // So that a block is at least a pixel high.
      blocks(spans.filter((it) => !it.single).map(({ first, left, right, bottom, top }) => {
        const wide = (right - left) * this.scale > 3, before = wide ? first : Math.max(first - 1, 0); // Narrow ones join up.
        [bottom, top] = [Math.min(bottom, low[before] + spread[before]), Math.max(top, low[before])];
        return { left, right, bottom: bottom - hair, top: top + hair, fill_color: wide ? PALE_BLUE : BLUE };
      }));
      line(spans.some((it) => it.single) ? spans.map(({ x, top, single }) => ({ x, y: single ? top : NaN })) : []);
      const single = this.scale > 5 ? spans.filter((it) => it.single) : [];
      dots(single.map(({ x, top }) => ({ x, y: top, fill_color: Math.abs(top) > threshold ? RED : BLUE })));
    });
  }

  /** The bins in sight, in groups that are each at least a pixel wide. */
  columns() {
    const { data, range, scale } = this, columns = [], last = data.bin(range.end + 1);
    for (let first = data.bin(range.start - 1), stop; first <= last; first = stop) {
      stop = Math.max(first + 1, data.bin(data.edges[first] + Math.ceil(1 / scale)));
      columns.push({ first, stop, left: data.edges[first] - 0.5, right: data.edges[stop] - 0.5 });
    }
    return columns;
  }

  /** The columns in which the run is known to be at one of the `chosen` instructions. */
  visits(columns) {
    const { run, chosen, data } = this;
    if (!run) return [];
    const firsts = new Set([...chosen].filter((it) => run.spent[it]).map((it) => data.bin(run.first[it] * data.rate)));
    return merged(columns.filter(({ first, stop }) => {
      for (let bin = first; bin < stop; bin++) if (chosen.has(run.instructions[bin]) || firsts.has(bin)) return true;
      return false;
    }).map((it) => ({ ...it, names: [] })));
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => this.paint());
  }

  paint() {
    Object.assign(this, { pending: undefined, width: this.root.clientWidth });
    const columns = this.columns(), close = this.scale * this.data.rate >= 4;
    const sight = { columns, visits: this.visits(columns), close };
    // Drawing takes time, so the plots are left alone when only the cursor has moved.
    const drawn = [this.range.start, this.range.end, this.width].join();
    const same = drawn === this.drawn, flame = this.run ? this.painters.slice(0, 1) : [];
    [...(same ? flame : this.painters), ...this.markers].forEach((painter) => painter(sight));
    this.drawn = drawn;
    this.root.dispatchEvent(new Event("painted"));
  }
}

/** The noiseless traces of two witnesses, lined up at the instruction where they part. */
function overlay({ witnesses }, holder) {
  const rate = witnesses[0].samples.length / witnesses[0].pcs.length;
  const curves = witnesses.map(({ samples, before }) => samples.map((y, k) => ({ x: k / rate - before, y })));
  const xs = curves.flat().map((it) => it.x);
  const plot = figure(170, { x_range: new Bokeh.Range1d({ start: Math.min(...xs), end: Math.max(...xs) }), min_border_left: 44 });
  layer(plot, Bokeh.VSpan, ["x"], { line_color: "#1b1f24" })([{ x: 0 }]);
  curves.forEach((points, k) => layer(plot, Bokeh.Line, ["x", "y"], { line_color: k ? ORANGE : BLUE, line_width: k ? 1.4 : 2.4 })(points));
  fitRange(plot.y_range, curves.flat().map((it) => it.y));
  return embed([[plot, holder]]);
}
