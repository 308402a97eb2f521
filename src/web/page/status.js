// An agent's status: its group in the list, its colour, and the marks beside its phase.

import { h } from "./dom.js";
import { words } from "./format.js";

/** In the order in which they deserve a glance. */
export const GROUPS = /** @type {const} */ ([
  { title: "Needs you", tone: "urgent" },
  { title: "In trouble", tone: "wary" },
  { title: "Working", tone: "busy" },
  { title: "Waiting", tone: "calm" },
  { title: "Ended", tone: "over" },
]);

/** @typedef {typeof GROUPS[number]} Group */

/** @param {{phase: string}} agent */
export function hasEnded(agent) {
  return ["done", "failed", "stopped"].includes(agent.phase);
}

/**
 * @param {Agent} agent
 * @returns {Group["tone"]}
 */
export function toneOf(agent) {
  if (agent.needs_you || ["needs_you", "failed"].includes(agent.phase)) return "urgent";
  if (hasEnded(agent)) return "over";
  if (agent.trouble || agent.phase === "backoff" || agent.state === "stale") return "wary";
  return agent.phase === "starting" || isBusy(agent) ? "busy" : "calm";
}

/** @param {Agent} agent */
export function marksOf(agent) {
  const { trouble, state, paused, watched, outdated } = agent;
  const marks = [
    trouble,
    state === "stale" && state,
    paused && "recovery paused",
    agent.needs_you && agent.phase !== "needs_you" && "needs you",
    agent.recovered && "recovered",
    watched && "watched",
    outdated && "outdated",
  ];
  return marks.flatMap((mark) => (mark ? [words(mark)] : []));
}

/** @param {Agent} agent */
export function isBusy(agent) {
  return (document.body.dataset.busyPhases ?? "").split(" ").includes(agent.phase);
}

/** @param {string} text */
export function tag(text) {
  return h("span", { class: "tag" }, text);
}

/** @param {string} name */
export function addressOf(name) {
  return `#/agents/${name}`;
}
