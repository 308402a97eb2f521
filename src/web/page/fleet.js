// The list of agents: counts, a filter, and a row for each, those who need a person first.

import { arrange, button, fill, h, onChange, setText } from "./dom.js";
import { age, summary, words } from "./format.js";
import { addressOf, GROUPS, marksOf, tag, toneOf } from "./status.js";

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** @param {Agent} agent */
function doing({ question, detail, phase, command, last_turn }) {
  const otherwise = phase === "working" ? command.join(" ") : last_turn?.message;
  return ((question && summary(question)) ?? detail ?? otherwise ?? "").slice(0, 200);
}

/** @param {string} name */
function row(name) {
  const since = h("span", { class: "age" });
  const link = h("a", { class: "row", href: addressOf(name), tabindex: "-1", "data-name": name });
  /** @type {(look: {tone: string, phase: string, marks: string[], detail: string}) => void} */
  const draw = onChange(({ tone, phase, marks, detail }) => {
    link.dataset.tone = tone;
    const first = h("span", { class: "first" }, h("span", { class: "name" }, name), ...marks.map(tag));
    fill(link, first, h("span", { class: "phase" }, phase), h("span", { class: "doing" }, detail), since);
  });
  return {
    link,
    /** @param {Agent} agent */
    show(agent) {
      draw({ tone: toneOf(agent), phase: words(agent.phase), marks: marksOf(agent), detail: doing(agent) });
      setText(since, age(agent.since));
    },
  };
}

/**
 * @param {import("./status.js").Group} group
 * @param {() => void} onPress
 */
function shelf({ title, tone }, onPress) {
  const [count, rows] = [h("b"), h("div")];
  const chip = button(count, onPress, { class: "count", "data-tone": tone });
  chip.append(" ", h("span", {}, title));
  return { tone, count, chip, rows, block: h("section", { "aria-label": title }, h("h2", {}, title), rows) };
}

export class Fleet {
  /** @type {Agent[] | null} */
  #agents = null;
  /** @type {Map<string, ReturnType<typeof row>>} */
  #rows = new Map();
  /** The rows that pass the filters, in order. @type {HTMLElement[]} */
  #shown = [];
  /** @type {string | null} */
  #selected = null;
  /** The one group to show. @type {string | null} */
  #only = null;

  #shelves = GROUPS.map((group) =>
    shelf(group, () => {
      this.#only = this.#only === group.tone ? null : group.tone;
      this.#draw();
    }),
  );
  #empty = h("p", { class: "empty" });
  filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    autocapitalize: "off",
  });
  element = h(
    "nav",
    { class: "fleet", "aria-label": "Agents" },
    h("div", { class: "counts" }, ...this.#shelves.map(({ chip }) => chip)),
    h("div", { class: "filter" }, this.filter, h("kbd", { "aria-hidden": "true" }, "/")),
    h("div", { class: "rows" }, ...this.#shelves.map(({ block }) => block), this.#empty),
  );

  constructor() {
    this.filter.addEventListener("input", () => this.#draw());
    this.filter.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#shown[0]?.click();
      else if (event.key === "ArrowDown") this.#shown[0]?.focus();
      else return;
      event.preventDefault();
    });
    this.#draw();
  }

  /** @param {Agent[]} agents */
  show(agents) {
    this.#agents = agents.toSorted((one, other) => byName(one.name, other.name));
    this.#rows = new Map(agents.map(({ name }) => [name, this.#rows.get(name) ?? row(name)]));
    for (const agent of agents) this.#rows.get(agent.name)?.show(agent);
    this.#draw();
  }

  /** @param {string | null} name */
  select(name) {
    this.#selected = name;
    this.#markSelected();
  }

  /** @param {string} name */
  focus(name) {
    this.#rows.get(name)?.link.focus();
  }

  /** @param {1 | -1} direction Moves the focus from its row, or else from the selected one. */
  step(direction) {
    const focused = this.#shown.indexOf(/** @type {HTMLElement} */ (document.activeElement));
    const from =
      focused >= 0 ? focused : this.#shown.findIndex((link) => link.dataset.name === this.#selected);
    this.#shown[Math.max(0, from + direction)]?.focus();
  }

  #draw() {
    const terms = words(this.filter.value.toLowerCase()).split(/\s+/);
    /** @param {Agent} agent */
    const matches = (agent) => {
      const group = GROUPS.find(({ tone }) => tone === toneOf(agent))?.title;
      const about = [agent.name, agent.kind, agent.phase, group, ...marksOf(agent), doing(agent)];
      const text = words(about.join(" ").toLowerCase());
      return terms.every((term) => text.includes(term));
    };
    const focused = this.#shown.find((link) => link === document.activeElement);
    this.#shown = this.#shelves.flatMap(({ tone, count, chip, rows, block }) => {
      const members = (this.#agents ?? []).filter((agent) => toneOf(agent) === tone);
      const passing = (this.#only ?? tone) === tone ? members.filter(matches) : [];
      const links = passing.flatMap(({ name }) => this.#rows.get(name)?.link ?? []);
      setText(count, String(members.length));
      chip.classList.toggle("none", members.length === 0);
      chip.ariaPressed = String(this.#only === tone);
      block.hidden = links.length === 0;
      arrange(rows, links);
      return links;
    });
    // A row loses the focus when it moves, as it does when its agent changes group.
    if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
    this.#empty.hidden = this.#shown.length > 0 || !this.#agents;
    const none = "No agents yet. `sheepdog start NAME -- COMMAND` starts one.";
    setText(this.#empty, this.#agents?.length ? "No agent matches." : none);
    this.#markSelected();
  }

  /** The whole list is one stop for Tab, however long it is. */
  #markSelected() {
    const selected = this.#shown.find((link) => link.dataset.name === this.#selected);
    for (const link of this.#shown) {
      const [current, index] = [
        link === selected ? "page" : null,
        link === (selected ?? this.#shown[0]) ? 0 : -1,
      ];
      if (link.ariaCurrent !== current) link.ariaCurrent = current;
      if (link.tabIndex !== index) link.tabIndex = index;
    }
  }
}
