// A result's data, as report/explorer.py packs it, and the questions that the panes ask of it.

async function inflate(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** The inverse of `pack` in report/packing.py. */
async function unpack(base64) {
  const bytes = await inflate(base64);
  const arrays = 4 + new DataView(bytes.buffer).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(bytes.subarray(4, arrays)), (_, value) => {
    if (value?.$codes instanceof Uint32Array) {
      const { $codes: codes, low, step } = value, values = new Float64Array(codes.length);
      for (let i = 0; i < codes.length; i++) values[i] = codes[i] ? low + (codes[i] - 1) * step : NaN;
      return values;
    }
    if (typeof value?.$at !== "number") return value;
    const numbers = new Uint32Array(value.length);
    for (let k = 0, at = arrays + value.$at; k < value.width; k++)
      for (let i = 0; i < numbers.length; i++) numbers[i] |= bytes[at++] << (8 * k);
    return numbers;
  });
}

/** The last index whose value is at most `value`, or 0. */
function floorIndex(sorted, value) {
  let low = 0, high = sorted.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

/** An element. Strings among the children become text, never markup. */
function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((it) => it));
  return element;
}

const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const hex = (address) => address.toString(16).padStart(8, "0");
const basename = (file) => file.split(/[\\/]/).pop();
const lineName = (place) => (place.file ? `${basename(place.file)}:${place.line}` : place.function);
const placeName = (place) => (place.file ? `${lineName(place)} in ${place.function}` : place.function);
const lineKey = (place) => `${place.line} ${place.file}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** How many cycles may lie between an instruction and its peak. */
const REACH = 24;

/** Instructions go by their number in the listing. A bin is one sample, or many of them. */
class Data {
  static async read(text) {
    return new Data(Object.assign({}, ...(await Promise.all(text.trim().split(" ").map(unpack)))));
  }

  constructor(packed) {
    const empty = { findings: [], addresses: [], frames: [], places: [], highest: [], unrun: [], partings: {} };
    Object.assign(this, empty, { length: 0, stretches: [], traces: [], tests: [], runs: [] }, packed);
    this.places = this.places.map(([name, file, line]) => ({ function: name, file, line }));
    this.highest = this.highest.map(([instruction, order, sample, t, bus]) => (
      { instruction, order, sample, t, bus }));
    const edges = [];
    let at = 0;
    for (const [first, stop] of [...this.stretches, [this.length, this.length]]) {
      for (; at < first; at += this.step) edges.push(at);
      for (; at < stop; at++) edges.push(at);
    }
    /** Bin k holds the samples from edges[k] up to edges[k + 1]. */
    this.edges = Uint32Array.from([...edges, this.length]);
    this.lines = new Map();
    this.frames.forEach((frames, instruction) => {
      for (const key of new Set(frames.map((it) => lineKey(this.places[it])))) {
        if (!this.lines.has(key)) this.lines.set(key, []);
        this.lines.get(key).push(instruction);
      }
    });
  }

  bin(sample) {
    return Math.min(floorIndex(this.edges, sample), this.edges.length - 2);
  }

  width(bin) {
    return this.edges[bin + 1] - this.edges[bin];
  }

  /** Of an address, as a number or in hexadecimal. Undefined if it is not listed. */
  instructionAt(address) {
    const wanted = typeof address === "string" ? parseInt(address, 16) : address;
    const found = floorIndex(this.addresses, wanted);
    return this.addresses[found] === wanted ? found : undefined;
  }

  placeOf(instruction) {
    return this.places[this.blamed[instruction]];
  }

  /** With those of the functions that are inlined there. */
  instructionsOf(place) {
    return (place.file && this.lines.get(lineKey(place))) || [];
  }

  sourceOf(place) {
    return this.sources?.[place.file]?.[1][place.line]?.trim();
  }

  /** The t in a bin that is farthest from zero. */
  t(test, bin) {
    const low = test.low[bin], high = low + test.spread[bin];
    return -low > high ? low : high;
  }

  /** The nearest bin to `sample` in which a run is at this instruction. Earlier ones come first. */
  visitNear(instruction, sample, preferred) {
    for (let step = 0; step <= REACH * this.rate; step++) {
      for (const run of preferred ? [preferred, ...this.runs] : []) {
        for (const at of step > 2 * this.rate ? [sample - step, sample + step - 2 * this.rate] : [sample - step]) {
          const bin = this.bin(at);
          if (this.width(bin) === 1 && run.instructions[bin] === instruction) return { run, bin };
        }
      }
    }
  }

  /** The first sample of any of these instructions, in the first run that has one. */
  firstVisit(instructions, preferred) {
    for (const run of preferred ? [preferred, ...this.runs] : []) {
      const cycles = instructions.filter((it) => run.spent[it]).map((it) => run.first[it]);
      if (cycles.length) return { run, sample: cycles.reduce((a, b) => Math.min(a, b)) * this.rate };
    }
  }
}
