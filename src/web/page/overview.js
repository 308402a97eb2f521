// What belongs to no one agent: the fleet's events, slots and orphans.

import { h } from "./dom.js";
import { events } from "./events.js";
import { length } from "./format.js";
import { table } from "./table.js";

/** @type {import("./table.js").Listing<Slot>} */
const SLOTS = {
  title: "Slots",
  path: "slots",
  interval: 3000,
  empty: "No slot is set up or in use.",
  columns: {
    Slot: (slot) => slot.name,
    Taken: (slot) => `${slot.holders.length} of ${slot.capacity}`,
    Holders: (slot) => slot.holders.join("\n"),
    Waiting: (slot) => slot.waiting.join("\n"),
  },
};

/** @type {import("./table.js").Listing<Orphan>} */
const ORPHANS = {
  title: "Orphans",
  path: "orphans",
  // Each answer takes a look at every process on the machine.
  interval: 20_000,
  empty: "Nothing has been left behind.",
  columns: {
    Agent: (orphan) => orphan.agent,
    Process: (orphan) => `${orphan.pid || ""} ${orphan.command}`.trim(),
    Age: (orphan) => length(orphan.running_for),
    Orphaned: (orphan) => (orphan.state === "spared" ? "" : length(orphan.age)),
    Why: (orphan) => orphan.reason,
    State: (orphan) => (orphan.note ? `${orphan.state}: ${orphan.note}` : orphan.state),
  },
};

/**
 * @param {AbortSignal} signal
 * @returns {Page}
 */
export function overview(signal) {
  const title = h("h1", { tabindex: "-1" }, "Overview");
  const element = h(
    "article",
    { class: "overview" },
    title,
    events("history?", true, signal),
    table(SLOTS, signal),
    table(ORPHANS, signal),
  );
  return { element };
}
