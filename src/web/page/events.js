// The latest events, of one agent or of all.

import { get } from "./api.js";
import { choice, h, keyed, section } from "./dom.js";
import { stamp, words } from "./format.js";
import { failureNotice, poll } from "./poll.js";
import { addressOf } from "./status.js";

/** By an alert's topic, a task's state, or else the type. @type {Record<string, string>} */
const TONES = {
  needs_you: "urgent",
  failed: "urgent",
  incident: "urgent",
  limited: "wary",
  trouble: "wary",
  finished: "busy",
  passed: "busy",
  "incident.opened": "urgent",
  "trouble.found": "wary",
  "orphan.found": "wary",
  remedy: "calm",
  "orphan.reaped": "calm",
  "trouble.cleared": "busy",
};

/**
 * @param {string} source The route that lists them, ready for one more parameter.
 * @param {boolean} namesAgents
 * @param {AbortSignal} signal
 */
export function events(source, namesAgents, signal) {
  /**
   * @param {string | undefined} host
   * @param {string | null} agent
   */
  const subject = (host, agent) => {
    const name = [host, agent].filter(Boolean).join("/");
    return agent ? h("a", { href: addressOf(name) }, name) : name && h("b", {}, `${name} `);
  };
  /** @param {LoggedEvent} event */
  const line = ({ time, type, host, agent, text, data }) =>
    h(
      "li",
      { "data-tone": TONES[data.on ?? data.state ?? type] ?? "over" },
      stamp(time),
      h("span", { class: "type" }, words(data.on ?? type)),
      h("span", { class: "text" }, namesAgents && subject(host, agent), text),
    );
  const list = h("ol", { class: "events card", tabindex: "0" });
  const show = keyed(list, (event) => event.fleet_seq ?? event.seq, line);
  let all = false;
  const notice = failureNotice();
  const look = async () => {
    show(await get(`${source}all=${all}`));
    list.dataset.empty = "Nothing yet.";
  };
  const refresh = poll(2000, signal, look, { notice });
  const sorts = choice("Which events", ["Notable", "All"], "Notable", (label) => {
    all = label === "All";
    refresh();
  });
  return section("Events", sorts, list, notice);
}
