// The list of findings, and the story of the chosen one.

/** A gap or a note has a second word in its check's name. */
const isLeak = (found) => !found.checks[0].includes(" ");
const inScenario = (found, data) => (found.scenario ?? data.scenario) === data.scenario;
const badge = (text, kind) => el("span", { className: `badge ${kind}` }, text);
const withCode = (text) => text.split("`").map((part, k) => (k % 2 ? el("code", {}, part) : part));
/** One that is too long loses its start, and keeps its line. */
const clipped = (text) => el("span", { className: "text", dir: "rtl" }, el("bdi", { dir: "ltr" }, text));

class Findings {
  /** `visit` is given a place and maybe an instruction, when the reader follows a link. */
  constructor(root, data, choose, visit) {
    Object.assign(this, { data, visit, story: root.querySelector(".story") });
    this.list = new Rows(root.querySelector(".findings"));
    let last;
    const rows = data.findings.flatMap((found) => {
      const title = found.checks.join(" and ") + (found.checks[0] === "power" ? `, order ${found.order}` : "");
      const marks = found.marks.map((mark) => badge(mark, mark === "new" ? "leak" : "excused"));
      const size = found.t === undefined ? found.element : `|t| ${Math.abs(found.t).toFixed(1)}`;
      const row = el("div", { className: "row", found, title: placeName(found), choose: () => choose(found) },
        clipped(found.signal ?? lineName(found)), marks, el("span", { className: "tag" }, size));
      return title === last ? [row] : [el("div", { className: "heading" }, (last = title)), row];
    });
    const gone = data.gone.map((it) => el("div", { className: "row gone", title: it.source ?? "" },
      clipped(lineName(it)), badge("gone", "pass")));
    if (gone.length) rows.push(el("div", { className: "heading" }, "in the baseline"), ...gone);
    this.list.fill(rows.length ? rows : [el("p", { className: "quiet" }, "There are none.")]);
  }

  /** What to write beside the lines and instructions of a finding, by their keys in `Code`. */
  tags(found) {
    const tags = new Map((found?.path ?? []).map((step, k) => [lineKey(step), `path ${k + 1}`]));
    if (!found) return tags;
    const paired = found.other && found.other.address !== found.address;
    if (paired) tags.set(lineKey(found.other), "first").set(this.data.instructionAt(found.other.address), "first");
    const tag = paired ? "second" : found.checks[0];
    const both = paired && lineKey(found) === lineKey(found.other);
    return tags.set(lineKey(found), both ? "both" : tag).set(this.data.instructionAt(found.address), tag);
  }

  show(found) {
    this.list.select(found && this.list.rows.find((it) => it.found === found));
    if (found === this.found) return;
    this.found = found;
    this.overlay?.then((views) => views.clear());
    this.overlay = undefined;
    this.story.replaceChildren();
    if (!found) return;
    const words = el("div", {}, el("p", {}, el("b", {}, `${placeName(found)}. `), withCode(found.message), withCode(found.bus ? ` It leaks on: ${found.bus}.` : "")));
    if (found.accepted) words.append(el("p", {}, `Accepted: ${found.accepted}`));
    if (!inScenario(found, this.data)) words.append(el("p", {}, `This was found with ${found.scenario}, and the plots show ${this.data.scenario}.`));
    if (found.other && found.other.address !== found.address)
      words.append(el("ol", { className: "steps" }, [found.other, found].map((it) => this.step(it, it.instruction))));
    if (found.secret) {
      const how = found.path.length ? "comes here by way of:" : "comes here directly.";
      words.append(el("p", {}, "The secret ", el("code", {}, found.secret), ` ${how}`), el("ol", { className: "steps" }, found.path.map((it) => this.step(it))));
    }
    this.story.append(words);
    const parting = this.data.partings[found.id];
    if (parting) this.showParting(found, parting, words);
  }

  link(place, instruction) {
    return el("button", { className: "link", title: placeName(place), onclick: () => this.visit(place, instruction) }, lineName(place));
  }

  step(place, text) {
    const code = [text, place.source ?? (text ? "" : place.instruction)].filter((it) => it).map((it) => el("code", {}, it));
    return el("li", {}, this.link(place, this.data.instructionAt(place.address ?? "")), code);
  }

  showParting(found, parting, words) {
    const { data } = this, holder = el("div", { className: "plot" });
    const ways = parting.witnesses.map(({ pcs, before, cycle, access }, k) => {
      const next = pcs.slice(before).filter((pc, at, all) => pc !== all[at - 1]).slice(0, 5).map((pc) => data.instructionAt(pc));
      const inputs = Object.entries(found.inputs[k]).map(([name, value]) => `${name} = ${value}`).join(", ");
      return el("div", {},
        el("p", {}, el("span", { className: `key ${k ? "second" : "first"}` }, `cycle ${number(cycle)}${access ? `, accesses 0x${hex(access)}` : ""}`)),
        el("p", { className: "number input", title: inputs }, inputs),
        el("ul", { className: "steps" }, next.filter((it) => it !== undefined).map((it) => el("li", {}, this.link(data.placeOf(it), it), el("code", {}, data.texts[it])))));
    });
    const title = el("p", {}, el("b", {}, `Two inputs part at visit ${number(parting.visit)}. `), "Their traces without noise, in cycles from here:");
    words.append(el("div", { className: "ways" }, ways));
    this.story.append(el("div", { className: "parting" }, title, holder));
    this.overlay = overlay(parting, holder);
  }
}
