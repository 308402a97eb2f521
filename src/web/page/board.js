// The signed-in page: the list beside whatever the address names, kept up to date.

import { agentView } from "./agent.js";
import { get, Refusal } from "./api.js";
import { byId, fill, h, setText } from "./dom.js";
import { Fleet } from "./fleet.js";
import { clock } from "./format.js";
import { everyHost } from "./hosts.js";
import { overview } from "./overview.js";
import { poll } from "./poll.js";
import { toneOf } from "./standing.js";

/** @type {Scope} */
const THIS_MACHINE = {
  look: async () => ({ agents: await get("agents"), warning: "" }),
  agentView,
  overview,
};

function namedInAddress() {
  return /^#\/agents\/([\w-]+(?:\/[\w-]+)?)\/?$/.exec(location.hash)?.[1] ?? null;
}

export class Board {
  /** @type {Agent[] | null} */
  #agents = null;
  #scope = new URLSearchParams(location.search).has("fleet") ? everyHost() : THIS_MACHINE;
  #heardAt = 0;
  #fleet = new Fleet();
  #main = h("main");
  /** What `#main` holds, and the way to end its polls. @type {{key: string, part?: Part, life: AbortController} | null} */
  #open = null;
  #refresh;
  element = h("div", { class: "board" }, this.#fleet.element, this.#main);

  /**
   * @param {AbortSignal} signal
   * @param {() => void} onRefusedToken
   */
  constructor(signal, onRefusedToken) {
    const look = async () => {
      /** @type {{agents: Agent[], warning: string} | Error} */
      const answer = await this.#scope.look().catch((error) => error);
      if (signal.aborted) return;
      if (!(answer instanceof Error)) this.#show(answer.agents, answer.warning);
      else if (answer instanceof Refusal && answer.status === 401) onRefusedToken();
      else this.#showLoss(answer);
    };
    this.#refresh = poll(1000, signal, look, { whileHidden: true });
    addEventListener("hashchange", () => this.#navigate(), { signal });
    addEventListener("keydown", (event) => this.#press(event), { signal });
    signal.addEventListener("abort", () => this.#open?.life.abort());
    this.#route();
  }

  /**
   * @param {Agent[]} agents
   * @param {string} warning
   */
  #show(agents, warning) {
    [this.#agents, this.#heardAt] = [agents, Date.now()];
    const urgent = agents.filter((agent) => toneOf(agent) === "urgent").length;
    this.#setLink("Live", urgent > 0 ? `(${urgent}) sheepdog` : "sheepdog", "", warning);
    this.#fleet.show(agents);
    this.#route();
  }

  /** @param {Error} error */
  #showLoss(error) {
    const why =
      error instanceof Refusal ? `The daemon says: ${error.message}.` : "The daemon does not answer.";
    const asOf = this.#heardAt ? ` This is how things stood at ${clock(this.#heardAt)}.` : "";
    this.#setLink("Offline", "(offline) sheepdog", `${why}${asOf} Trying again…`);
  }

  /**
   * @param {string} word
   * @param {string} title
   * @param {string} loss Why all that is shown may be out of date.
   */
  #setLink(word, title, loss, warning = "") {
    if (document.title !== title) document.title = title;
    setText(byId("link"), word);
    setText(byId("lost"), loss || warning);
    byId("link").dataset.tone = loss ? "urgent" : "busy";
    byId("lost").hidden = !loss && !warning;
    this.element.classList.toggle("stale", Boolean(loss));
  }

  #navigate() {
    const left = this.#open?.key;
    this.#route();
    if (this.element.dataset.view !== "fleet") this.#main.querySelector("h1")?.focus();
    else if (left) this.#fleet.focus(left);
  }

  #route() {
    const name = namedInAddress();
    const view = name ? "agent" : location.hash === "#/overview" ? "overview" : "fleet";
    this.element.dataset.view = view;
    byId("to-fleet").ariaCurrent = view === "fleet" ? "page" : null;
    byId("to-overview").ariaCurrent = view === "overview" ? "page" : null;
    this.#fleet.select(name);
    if (!this.#agents) return;

    const agent = this.#agents.find((it) => it.name === name);
    const key = agent?.name ?? `not an agent: ${name}`;
    if (this.#open?.key !== key) {
      this.#open?.life.abort();
      const life = new AbortController();
      const part = agent && this.#scope.agentView(agent, life.signal, this.#refresh);
      this.#open = { key, part, life };
      fill(this.#main, part?.element ?? (name ? missing(name) : this.#scope.overview(life.signal)));
      this.#main.scrollTop = 0;
    }
    if (agent) this.#open.part?.show(agent);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
    if (target.closest("dialog")) return;
    if (target.matches("input, textarea")) {
      if (key === "Escape") target.blur();
      return;
    }
    const isInList = target.matches(".row");
    if (key === "/") this.#fleet.filter.select();
    else if (key === "j" || (isInList && key === "ArrowDown")) this.#fleet.step(1);
    else if (key === "k" || (isInList && key === "ArrowUp")) this.#fleet.step(-1);
    else if (key === "p") this.#main.querySelector("textarea")?.focus();
    else if (key === "Escape") location.hash = "#/";
    else return;
    event.preventDefault();
  }
}

/** @param {string} name */
function missing(name) {
  const why = "No agent of this name is listed. It has been removed, or was an unnamed run that has ended.";
  return h("article", {}, h("h1", { tabindex: "-1" }, name), h("p", { class: "empty" }, why));
}
