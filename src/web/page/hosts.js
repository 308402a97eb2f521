// The page as `web --fleet` serves it: every host's agents, and nothing that acts on one.

import { agentStatus, facts } from "./agent.js";
import { get } from "./api.js";
import { fill, h, onChange, section } from "./dom.js";
import { events } from "./events.js";
import { clock } from "./format.js";

/** @type {Record<string, string>} */
const TONES = { live: "busy", unreachable: "urgent", left: "over" };

/** The banner names no more hosts than this. */
const MOST_NAMED = 3;

/** @param {Host} host */
function agentsOf({ agents, left_out }) {
  if (left_out === null) return "unknown";
  return left_out > 0 ? `${agents.length}, and ${left_out} that cannot be shown` : String(agents.length);
}

/** @param {Host[]} hosts */
function warning(hosts) {
  const lost = hosts.filter(({ status }) => status === "unreachable");
  const named = lost
    .slice(0, MOST_NAMED)
    .map(({ host, last_heard }) => `${host} is unreachable: it was last heard at ${clock(last_heard)}.`);
  return [...named, ...(lost.length > MOST_NAMED ? [`So are ${lost.length - MOST_NAMED} more.`] : [])].join(
    " ",
  );
}

/** @returns {Scope} */
export function everyHost() {
  const list = h("div", { class: "card table", "data-empty": "No host has published yet." });
  const headings = ["Host", "Status", "Last heard", "Agents", "Version"];
  /** @param {string[]} cells */
  const row = (cells) =>
    h(
      "tr",
      { "data-tone": TONES[cells[1] ?? ""] ?? "over" },
      ...cells.map((cell, at) => h("td", { "data-heading": headings[at] ?? "" }, cell)),
    );
  /** @type {(rows: string[][]) => void} */
  const draw = onChange((rows) => {
    const head = h("thead", {}, h("tr", {}, ...headings.map((heading) => h("th", {}, heading))));
    fill(list, rows.length > 0 && h("table", { class: "hosts" }, head, h("tbody", {}, ...rows.map(row))));
  });

  return {
    async look() {
      /** @type {Host[]} */
      const hosts = await get("fleet");
      const lostFirst = hosts.toSorted(
        (a, b) => +(b.status === "unreachable") - +(a.status === "unreachable"),
      );
      draw(
        lostFirst.map((it) => [
          it.host,
          it.status,
          it.status === "live" ? "just now" : clock(it.last_heard),
          agentsOf(it),
          it.version,
        ]),
      );
      // Two hosts may each have an agent of one name.
      const agents = hosts.flatMap(({ host, agents }) =>
        agents.map((it) => ({ ...it, name: `${host}/${it.name}` })),
      );
      return { agents, warning: warning(hosts) };
    },

    agentView({ name }, signal) {
      const [host, agent] = name.split("/");
      const parts = [agentStatus(true), facts()];
      const element = h(
        "article",
        {},
        h("header", { class: "title" }, h("h1", { tabindex: "-1" }, name), parts[0]?.element),
        h("p", { class: "notice" }, `This view only looks. Its screen and its controls are on ${host}.`),
        events(`fleet/history?host=${host}&agent=${agent}&`, false, signal),
        parts[1]?.element,
      );
      return {
        element,
        show(agent) {
          for (const part of parts) part.show(agent);
        },
      };
    },

    page: (_, signal) => ({
      element: h(
        "article",
        { class: "overview" },
        h("h1", { tabindex: "-1" }, "Fleet"),
        section("Hosts", null, list),
        events("fleet/history?", true, signal),
      ),
    }),
  };
}
