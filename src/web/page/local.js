// The page as `web` serves it: this machine's agents.

import { agentView } from "./agent.js";
import { get } from "./api.js";
import { overview } from "./overview.js";
import { poll } from "./poll.js";
import { report } from "./report.js";

/** What only a look at the whole log shows is asked for this seldom, in milliseconds. */
const SELDOM = 30_000;

/**
 * @param {AbortSignal} signal
 * @returns {Scope}
 */
export function thisMachine(signal) {
  let recovered = new Set();
  poll(SELDOM, signal, async () => {
    const { agents } = /** @type {Report} */ (await get("report"));
    const own = agents.filter(({ troubles }) => troubles.some(({ outcome }) => outcome === "recovered"));
    recovered = new Set(own.map(({ name }) => name));
  });
  return {
    async look(opened) {
      /** @type {Agent[]} */
      const all = await get("agents?all=true");
      // An unnamed run leaves the list when it ends, unless it has failed or its link has been opened.
      const isListed = (/** @type {Agent} */ { name, unnamed, phase }) =>
        !unnamed || !["done", "stopped"].includes(phase) || name === opened;
      return {
        agents: all.filter(isListed).map((it) => ({ ...it, recovered: recovered.has(it.name) })),
        warning: "",
      };
    },
    agentView,
    page: (view, life) => (view === "overview" ? overview(life) : report(life)),
  };
}
