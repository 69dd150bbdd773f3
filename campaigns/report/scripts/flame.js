// The flame chart: the functions that a run is in, from the outermost down, then its instructions.

const FLAME_COLOURS = ["#f6d6a8", "#bcd9f2", "#c7e6c3", "#e7cdec", "#f7e7a1", "#b9e4e0", "#f4c7c3", "#d3d3f5",
  "#dbe8a8", "#f7c4de", "#9fc8d8", "#dfc9b0", "#a8d5b8", "#f2b590"];
const MIXED = "#e4e7eb", MOST_ROWS = 6, PROBES = 6, CHARACTER = 6.6;

class Flame {
  constructor(data) {
    this.data = data;
    this.chains = new Map();
    this.colours = new Map();
    const depth = (instruction) => data.frames[instruction].length;
    const outer = data.stacks.map((calls) => calls.reduce((sum, it) => sum + depth(it), 0));
    const { stacks, instructions } = data.runs[0];
    const deepest = stacks.reduce((most, it, k) => Math.max(most, outer[it] + depth(instructions[k])), 1);
    this.rows = Math.min(deepest, MOST_ROWS);
  }

  /** For each row, the function's name and a key that tells this call of it from its neighbours. */
  chain(run, bin) {
    const { frames, places, stacks } = this.data, instruction = run.instructions[bin];
    if (instruction === undefined) return [];
    const id = run.stacks[bin] * frames.length + instruction;
    if (!this.chains.has(id)) {
      const all = [...stacks[run.stacks[bin]], instruction].flatMap((it) => frames[it]);
      const chain = all.map((it, k) => ({ name: places[it].function, key: `${all.slice(0, k)} ${places[it].function}` }));
      chain.splice(this.rows - 1, Math.max(0, chain.length - this.rows));
      this.chains.set(id, chain);
    }
    return this.chains.get(id);
  }

  colour(name) {
    if (!this.colours.has(name)) this.colours.set(name, FLAME_COLOURS[this.colours.size % FLAME_COLOURS.length]);
    return this.colours.get(name);
  }

  /** The boxes over these `columns` of bins. Calls that are too short to draw become one grey box. */
  boxes(run, columns, scale) {
    const probed = columns.map(({ first, stop }) => {
      const probes = Math.min(PROBES, stop - first);
      return Array.from({ length: probes }, (_, k) => this.chain(run, first + Math.floor((k * (stop - first)) / probes)));
    });
    const boxes = [];
    for (let row = 0; row < this.rows; row++) {
      const spans = merged(columns.map(({ left, right }, k) => {
        const calls = probed[k].map((chain) => chain[row]);
        const key = calls.every((it) => it?.key === calls[0]?.key) ? calls[0]?.key : MIXED;
        return { left, right, key, names: calls.flatMap((it) => it?.name ?? []) };
      }));
      const narrow = (span) => (span.right - span.left) * scale < 4;
      for (const span of merged(spans.map((it) => (narrow(it) ? { ...it, key: MIXED } : it)))) {
        if (!span.names.length) continue;
        const label = span.key === MIXED ? commonest(span.names) : span.names[0];
        boxes.push({ ...span, row, label, colour: span.key === MIXED ? MIXED : this.colour(label) });
      }
    }
    return boxes;
  }

  /** A box for each instruction, where single cycles are wide enough to see. */
  instructions(run, columns, chosen) {
    const known = columns.filter(({ first }) => this.data.width(first) === 1 && first < run.instructions.length);
    const spans = merged(known.map((it) => ({ ...it, key: run.instructions[it.first], names: [] })));
    return spans.map((span) => ({
      ...span,
      row: this.rows,
      label: this.data.texts[span.key],
      brief: this.data.texts[span.key].split(/[ .]/)[0],
      colour: chosen.has(span.key) ? "#cdb9f3" : "#f1f3f5",
    }));
  }
}

/** Joins neighbours that have the same key. */
function merged(spans) {
  const joined = [];
  for (const span of spans) {
    const last = joined.at(-1);
    if (last && last.key === span.key && last.right === span.left) {
      last.right = span.right;
      for (const name of span.names) last.names.push(name);
    } else joined.push({ ...span, names: [...span.names] });
  }
  return joined;
}

function commonest(names) {
  const counts = new Map();
  for (let k = 0; k < names.length; k += 1 + (names.length >> 8)) counts.set(names[k], (counts.get(names[k]) ?? 0) + 1);
  return `short calls of ${[...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a)).slice(0, 8).join(", ")}`;
}

/** As much of a box's label as fits in so many pixels. */
function fitted({ label, brief, colour }, pixels) {
  const room = Math.floor((pixels - 5) / CHARACTER);
  if (label.length <= room) return label;
  if (brief) return brief.length <= room ? brief : "";
  return room < (colour === MIXED ? 24 : 4) ? "" : `${label.slice(0, room - 1)}…`;
}
