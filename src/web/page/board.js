// The signed-in page: the list beside whatever the address names, kept up to date.

import { get, Refusal } from "./api.js";
import { byId, fill, h, setText } from "./dom.js";
import { Fleet } from "./fleet.js";
import { clock, redrawStamps } from "./format.js";
import { everyHost } from "./hosts.js";
import { thisMachine } from "./local.js";
import { poll } from "./poll.js";
import { toneOf } from "./status.js";

/** With no answer for this many milliseconds, the page is not live, whatever the last answer was. */
const FRESH = 4000;

const IS_FLEET = new URLSearchParams(location.search).has("fleet");

/** @type {Record<string, string>} */
const VIEWS = { "#/agents": "list", "#/overview": "overview" };

function namedInAddress() {
  return /^#\/agents\/([\w-]+(?:\/[\w-]+)?)\/?$/.exec(location.hash)?.[1] ?? null;
}

export class Board {
  /** @type {Agent[] | null} */
  #agents = null;
  #scope;
  #heardAt = 0;
  #fleet = new Fleet();
  #main = h("main");
  /** What `#main` holds, and the way to end its polls. @type {{key: string, part?: Part, page?: Page, life: AbortController} | null} */
  #open = null;
  #refresh;
  element = h("div", { class: "board" }, this.#fleet.element, this.#main);

  /**
   * @param {AbortSignal} signal
   * @param {() => void} onRefusedToken
   */
  constructor(signal, onRefusedToken) {
    this.#scope = IS_FLEET ? everyHost() : thisMachine(signal);
    const look = async () => {
      /** @type {{agents: Agent[], warning: string} | Error} */
      const answer = await this.#scope.look(namedInAddress()).catch((error) => error);
      if (signal.aborted) return;
      if (!(answer instanceof Error)) this.#show(answer.agents, answer.warning);
      else if (answer instanceof Refusal && answer.status === 401) onRefusedToken();
      else this.#showLoss(answer);
    };
    this.#refresh = poll(1000, signal, look, { whileHidden: true });
    addEventListener("hashchange", () => this.#navigate(), { signal });
    addEventListener("keydown", (event) => this.#press(event), { signal });
    signal.addEventListener("abort", () => this.#open?.life.abort());
    document.addEventListener("visibilitychange", () => this.#doubt(), { signal });
    const timer = setInterval(() => this.#doubt(), 500);
    signal.addEventListener("abort", () => clearInterval(timer));
    void linkScopes();
    this.#route();
  }

  /** A device that wakes may have a dead connection, on which a request takes long to fail. */
  #doubt() {
    const isLive = byId("link").textContent === "Live";
    if (isLive && !document.hidden && Date.now() - this.#heardAt > FRESH) {
      this.#setLink("Connecting", document.title, `This is how things stood at ${clock(this.#heardAt)}.`);
    }
  }

  /**
   * @param {Agent[]} agents
   * @param {string} warning
   */
  #show(agents, warning) {
    if (new Date(this.#heardAt).getDate() !== new Date().getDate()) redrawStamps();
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
    this.#refresh();
    this.#route();
    if (this.element.dataset.view !== "list") this.#main.querySelector("h1")?.focus({ preventScroll: true });
    else if (left) this.#fleet.focus(left);
  }

  #route() {
    const name = namedInAddress();
    const view = name ? "agent" : (VIEWS[location.hash] ?? (IS_FLEET ? "list" : "home"));
    this.element.dataset.view = view;
    for (const each of ["home", "list", "overview"])
      byId(`to-${each}`).ariaCurrent = view === each ? "page" : null;
    this.#fleet.select(name);
    if (!this.#agents) return;

    const agent = this.#agents.find((it) => it.name === name);
    const key = agent?.name ?? `not an agent: ${name ?? view === "overview"}`;
    if (this.#open?.key !== key) {
      this.#open?.life.abort();
      const life = new AbortController();
      const part = agent && this.#scope.agentView(agent, life.signal, this.#refresh);
      const page = name ? undefined : this.#scope.page(view, life.signal);
      this.#open = { key, part, page, life };
      fill(this.#main, (part ?? page)?.element ?? missing(name ?? ""));
      this.#main.scrollTop = 0;
    }
    if (agent) this.#open.part?.show(agent);
    this.#open.page?.showAll?.(this.#agents);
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
    else if (key === "p")
      /** @type {HTMLElement | null} */ (this.#main.querySelector(".composer textarea"))?.focus();
    else if (key === "Escape") location.hash = "#/agents";
    else return;
    event.preventDefault();
  }
}

/** Each of the two pages links to the other. This machine's does so only if a fleet is set up. */
async function linkScopes() {
  const link = byId("to-scope");
  byId("to-home").hidden = IS_FLEET;
  setText(link, IS_FLEET ? "This machine" : "Fleet");
  if (IS_FLEET) link.setAttribute("href", "./#/");
  link.hidden =
    !IS_FLEET &&
    (await get("fleet").then(
      () => false,
      (error) => error.status !== 503,
    ));
}

/** @param {string} name */
function missing(name) {
  const why = "No agent of this name is listed. It may have been removed.";
  return h("article", {}, h("h1", { tabindex: "-1" }, name), h("p", { class: "empty" }, why));
}
