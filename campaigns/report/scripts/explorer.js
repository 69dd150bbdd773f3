// The linked view: whatever is chosen in a plot or a pane, the others follow.

const CLOSE_UP = 28; // Cycles.
const FIRST_STEPS = 12;

class Explorer {
  /** Starts the view in `root` when it is first asked for. */
  static of(root) {
    return (root.explorer ??= (async () => {
      const [data] = await Promise.all([Data.read(root.querySelector(".data").textContent), bokeh()]);
      const explorer = new Explorer(root, data);
      await explorer.plots?.start();
      root.dataset.state = "ready";
      return explorer;
    })());
  }

  constructor(root, data) {
    Object.assign(this, { root, data, status: root.querySelector(".status"), chosen: {} });
    /** The sample that was last chosen. Moves start from it. */
    this.at = 0;
    root.dataset.state = "starting";
    if (data.length) this.addPlots();
    if (data.texts) {
      const chooseInstruction = (it, go) => this.chooseCode(data.placeOf(it), it, go);
      this.code = new Code(root, data, (place, go) => this.chooseCode(place, undefined, go), chooseInstruction);
    }
    if (root.querySelector(".findings"))
      this.findings = new Findings(root, data, (it) => this.chooseFinding(it), (place, it) => this.chooseCode(place, it, false));
    const first = data.findings.find((it) => !it.known && !it.accepted) ?? data.findings[0];
    const [test] = data.tests;
    if (first) this.chooseFinding(first, false);
    else if (test) this.chooseSample(data.edges[this.highestBin(test, 0, test.low.length)], test);
    else if (data.length) this.chooseSample(data.steps?.edges[0] ?? 0);
    else this.choose({});
    if (data.steps) {
      const [start, stop] = [data.steps.edges[0], data.steps.edges[Math.min(FIRST_STEPS, data.steps.kinds.length)]];
      this.plots.show((start + stop) / 2, stop - start);
    }
  }

  addPlots() {
    const { root, data } = this, holder = root.querySelector(".plots");
    const plots = (this.plots = new Plots(holder, data, (sample, test) => this.click(sample, test)));
    const middle = () => plots.range.start + plots.span / 2;
    const cursor = () => (this.at >= plots.range.start && this.at <= plots.range.end ? this.at : middle());
    const actions = {
      "0": () => plots.show(0, data.length),
      "+": () => plots.show(cursor(), plots.span / 3),
      "-": () => plots.show(middle(), plots.span * 3),
      Enter: () => plots.show(cursor(), CLOSE_UP * data.rate),
      ArrowLeft: () => this.move(-1),
      ArrowRight: () => this.move(1),
      PageUp: () => plots.show(middle() - plots.span / 2, plots.span),
      PageDown: () => plots.show(middle() + plots.span / 2, plots.span),
      p: () => this.nextPeak(-1),
      n: () => this.nextPeak(1),
      "[": () => this.nextVisit(-1),
      "]": () => this.nextVisit(1),
    };
    actions["="] = actions["+"];
    holder.addEventListener("keydown", (event) => {
      if (!(event.key in actions) || event.metaKey || (event.ctrlKey !== event.altKey)) return;
      event.preventDefault();
      actions[event.key]();
    });
    for (const button of root.querySelectorAll("[data-key]")) button.onclick = actions[button.dataset.key];
    this.runs = root.querySelector(".runs");
    this.runs?.addEventListener("change", () => {
      plots.run = data.runs[this.runs.selectedIndex];
      this.chooseSample(this.at);
    });
    this.addMap(root.querySelector(".map"));
  }

  /** A bar for the whole trace: where single samples are kept, and what is in sight. */
  addMap(map) {
    const { data, plots } = this, sight = el("i", { className: "sight" });
    const place = (element, first, stop) => Object.assign(element.style, { left: `${(100 * first) / data.length}%`, width: `${(100 * (stop - first)) / data.length}%` });
    for (const stretch of data.stretches) place(map.appendChild(el("i")), ...stretch);
    map.append(sight);
    map.onclick = (event) => plots.show(((event.clientX - map.getBoundingClientRect().left) / map.clientWidth) * data.length, plots.span);
    plots.root.addEventListener("painted", () => {
      const [first, last] = [Math.ceil(plots.range.start) + 0, Math.floor(plots.range.end)];
      place(sight, first, last + 1);
      this.root.querySelector(".range").textContent = `${data.traces.length ? "Samples" : "Cycles"} ${number(first)} to ${number(last)}`;
    });
  }

  highestBin(test, first, stop) {
    let best = Math.min(first, test.low.length - 1);
    for (let bin = first; bin < Math.min(stop, test.low.length); bin++)
      if (Math.abs(this.data.t(test, bin)) > Math.abs(this.data.t(test, best))) best = bin;
    return best;
  }

  /** On a t-curve, a click takes the highest peak within a few pixels. */
  click(sample, test) {
    const { data, plots } = this, reach = Math.floor(4 / plots.scale);
    plots.root.focus({ preventScroll: true });
    if (!test || data.bin(sample) >= test.low.length) return this.chooseSample(sample);
    const bin = this.highestBin(test, data.bin(sample - reach), data.bin(sample + reach) + 1);
    const own = (it) => it.checks[0] === "power" && it.order === test.order && inScenario(it, data) && data.bin(it.sample) === bin;
    const found = data.findings.find(own);
    return found ? this.chooseFinding(found, false) : this.chooseSample(data.edges[bin], test);
  }

  /** By one bin, or by a few pixels if that is more. */
  move(way) {
    const { data, plots } = this, from = this.at;
    const far = data.bin(from + (way * 4) / plots.scale), near = data.bin(from) + way;
    const bin = clamp(way > 0 ? Math.max(far, near) : Math.min(far, near), 0, data.edges.length - 2);
    this.chooseSample(data.edges[bin], this.chosen.test);
  }

  /** The next bin on that way for which `wanted` holds. */
  search(way, wanted, from = this.data.bin(this.at) + way) {
    for (let bin = from; bin >= 0 && bin < this.data.edges.length - 1; bin += way) if (wanted(bin)) return bin;
  }

  /** The next peak above the threshold that is the highest within some pixels. */
  nextPeak(way) {
    const { data, plots } = this, reach = Math.max(1, 12 / plots.scale);
    const tests = this.chosen.test ? [this.chosen.test] : data.tests;
    let test;
    const bin = this.search(way, (at) => (test = tests.find((it) => {
      const size = Math.abs(data.t(it, at));
      if (!(size > it.threshold) || Math.abs(data.t(it, at - 1)) > size || Math.abs(data.t(it, at + 1)) > size) return false;
      const [first, last] = [data.bin(data.edges[at] - reach), data.bin(data.edges[at] + reach)];
      for (let k = 1; at - k >= first || at + k <= last; k++)
        if ((at - k >= first && Math.abs(data.t(it, at - k)) >= size) || (at + k <= last && Math.abs(data.t(it, at + k)) > size)) return false;
      return true;
    })));
    if (bin === undefined) this.status.replaceChildren(el("p", {}, `There is no ${way > 0 ? "later" : "earlier"} peak above the threshold.`));
    else this.chooseSample(data.edges[bin], test);
  }

  /** To where the run next enters the chosen line. */
  nextVisit(way) {
    const { run, chosen } = this.plots, inside = (bin) => chosen.has(run?.instructions[bin]);
    const bin = this.search(way, (at) => inside(at) && !inside(at - 1));
    if (bin === undefined) return;
    this.choose({ ...this.chosen, test: undefined, sample: this.data.edges[bin], instruction: run.instructions[bin] });
  }

  /** On a `test`, a peak has the instruction that made it, which may have run a little earlier. */
  chooseSample(sample, test) {
    const { data, plots } = this, bin = data.bin(sample), blamed = test?.blame[bin];
    const instruction = blamed ? blamed - 1 : data.width(bin) === 1 ? plots.run?.instructions[bin] : undefined;
    if (blamed) plots.run = data.visitNear(instruction, sample, plots.run)?.run ?? plots.run;
    this.choose({ sample, test, instruction, place: instruction === undefined ? undefined : data.placeOf(instruction) });
  }

  /** A line or one of its instructions. To `go` there is to zoom in on its highest peak, or else
   * on its first cycle. */
  chooseCode(place, instruction, go) {
    const { data, plots } = this, found = this.chosen.found;
    if (!go || !plots) return this.choose({ place, instruction, found });
    const peak = this.code.peaks.get(instruction ?? lineKey(place));
    const visit = data.firstVisit(instruction === undefined ? data.instructionsOf(place) : [instruction], plots.run);
    plots.run = (peak ? data.visitNear(peak.instruction, peak.sample, plots.run) : visit)?.run ?? plots.run;
    const test = peak && data.tests.find((it) => it.order === peak.order);
    this.choose({ place, instruction: peak?.instruction ?? instruction, found, test, sample: (peak ?? visit)?.sample }, true);
  }

  chooseFinding(found, zoom = true) {
    const { data, plots } = this, instruction = data.instructionAt(found.address);
    const chosen = { found, place: found, instruction };
    if (plots && found.sample !== undefined && inScenario(found, data)) {
      chosen.sample = found.sample * (found.element ? data.rate : 1);
      chosen.test = data.tests.find((it) => found.checks[0] === "power" && it.order === found.order);
      plots.run = data.visitNear(instruction, chosen.sample, plots.run)?.run ?? plots.run;
    } else if (plots && instruction !== undefined) {
      const visit = data.firstVisit([instruction], plots.run);
      [plots.run, chosen.sample] = [visit?.run ?? plots.run, visit?.sample];
    }
    this.choose(chosen, zoom);
  }

  /** `chosen` has any of: a sample and its test, an instruction, a place, and a finding. */
  choose(chosen, zoom = false) {
    const { data, plots } = this, { sample, instruction, place, found } = (this.chosen = chosen);
    this.at = sample ?? this.at;
    const line = place ? data.instructionsOf(place) : [];
    const related = instruction === undefined || line.includes(instruction) ? line : [instruction, ...line];
    if (plots) {
      plots.chosen = new Set(related);
      plots.cursors = sample === undefined ? [] : [sample, ...this.otherSample(found, sample)];
      if (this.runs) this.runs.selectedIndex = data.runs.indexOf(plots.run);
      const [first, last] = [Math.min(...plots.cursors), Math.max(...plots.cursors)];
      if (sample !== undefined && zoom) plots.show((first + last) / 2, last - first + CLOSE_UP * data.rate);
      else if (sample !== undefined) plots.reveal(sample);
      plots.redraw();
    }
    this.findings?.show(found);
    if (this.code) {
      this.code.tags = this.findings.tags(found);
      this.code.show(place, instruction, related);
    }
    this.status.replaceChildren(el("p", {}, this.sampleWords()), el("p", {}, this.codeWords(related)));
  }

  /** Of the earlier instruction, in a finding that takes two. */
  otherSample(found, sample) {
    if (!found?.other || this.chosen.place !== found) return [];
    if (found.other.sample !== undefined) return [found.other.sample];
    const { data, plots } = this, other = data.instructionAt(found.other.address);
    const bin = this.search(-1, (at) => data.width(at) > 1 || plots.run?.instructions[at] === other, data.bin(sample));
    return bin === undefined || data.width(bin) > 1 ? [] : [data.edges[bin]];
  }

  sampleWords() {
    const { data } = this, { sample, test, instruction, found } = this.chosen;
    if (sample === undefined) return this.plots && this.chosen.place ? ["Press Enter on a line, or double-click it, to zoom in on its cycles."] : [];
    const bin = data.bin(sample), wide = data.width(bin) > 1 && !found;
    const where = wide ? `${number(data.edges[bin])} to ${number(data.edges[bin + 1] - 1)}` : number(sample);
    const words = [el("b", {}, `${data.traces.length ? "Sample" : "Cycle"}${wide ? "s" : ""} ${where}`)];
    if (data.rate > 1) words.push(`, cycle ${number(Math.floor(sample / data.rate))}`);
    for (const each of data.tests.filter((it) => bin < it.low.length)) {
      const t = data.t(each, bin), className = Math.abs(t) > each.threshold ? "above" : "";
      words.push(" · ", el("span", { className }, `t ${wide ? "reaches" : "="} ${t.toFixed(1)} at order ${each.order}`));
    }
    const peak = test?.blame[bin] && data.highest.find((it) => it.instruction === instruction && it.order === test.order);
    if (peak?.bus) words.push(data.bin(peak.sample) === bin ? " · It leaks on: " : " · Its highest peak leaks on: ", el("b", {}, withCode(peak.bus)));
    else if (peak?.bus === "") words.push(" · Runs are at different instructions here, so no one bus is to blame.");
    const step = data.steps && floorIndex(data.steps.edges, sample);
    if (data.steps && sample >= data.steps.edges[0] && step < data.steps.kinds.length)
      words.push(` · Step ${number(step + 1)} of ${number(data.steps.kinds.length)}: `, el("code", {}, data.steps.operations[data.steps.kinds[step]]));
    if (wide) words.push(" · Single samples are not kept here.");
    return words;
  }

  codeWords(related) {
    const { data } = this, { instruction, place } = this.chosen, run = this.plots?.run;
    if (!place) return [];
    const words = instruction === undefined ? [] : [el("code", {}, data.texts[instruction]), ` at 0x${hex(data.addresses[instruction])} · `];
    words.push(el("b", {}, place.function ? placeName(place) : lineName(place)));
    if (!run) return words;
    const cycles = related.reduce((sum, it) => sum + run.spent[it], 0), what = place.file ? "line" : "instruction";
    const sampled = data.edges.length <= data.length ? " Where the bar is pale, only some of them are marked." : "";
    return [...words, cycles ? ` · This ${what} takes ${count(cycles, "cycle")} of ${number(run.cycles)}.${sampled}` : ` · The run above does not come to this ${what}.`];
  }
}

document.documentElement.classList.add("live");
const observer = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((it) => it.isIntersecting)) Explorer.of(target);
}, { rootMargin: "300px" });
for (const root of document.querySelectorAll(".explorer")) {
  observer.observe(root);
  root.addEventListener("focusin", () => Explorer.of(root));
  for (const button of root.querySelector(".findings") ? root.closest("section").querySelectorAll("[data-finding]") : []) {
    button.onclick = async () => {
      const explorer = await Explorer.of(root);
      explorer.chooseFinding(explorer.data.findings.find((it) => it.id === button.dataset.finding));
      root.scrollIntoView();
      root.querySelector(".findings").focus({ preventScroll: true });
    };
  }
}
