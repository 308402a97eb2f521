// One agent: how it stands, what it asks, and all that is known of it.

import { composer } from "./composer.js";
import { controls } from "./controls.js";
import { fill, h, onChange, section, setText } from "./dom.js";
import { events } from "./events.js";
import { evidence } from "./evidence.js";
import { age, clock, size, summary, words } from "./format.js";
import { question } from "./question.js";
import { screen } from "./screen.js";
import { marksOf, tag, toneOf } from "./standing.js";
import { table } from "./table.js";
import { timeline } from "./timeline.js";

/**
 * @param {string} name
 * @returns {import("./table.js").Listing<Subagent>}
 */
const subagents = (name) => ({
  title: "Subagents",
  path: `subagents?agent=${name}`,
  interval: 3000,
  columns: {
    Type: (subagent) => subagent.type,
    Id: (subagent) => subagent.id,
    State: (subagent) => (subagent.inferred ? `${subagent.state} (inferred)` : subagent.state),
  },
});

/**
 * @param {boolean} tellsQuestion Whether nothing else shows what it asks.
 * @returns {Part}
 */
export function standing(tellsQuestion) {
  const [phase, since, marks] = [h("span", { class: "phase" }), h("span"), h("span", { class: "marks" })];
  const [figures, detail] = [h("span", { class: "figures" }), h("p", { class: "detail" })];
  const element = h("div", { class: "standing" }, h("p", {}, phase, " ", since, marks, figures), detail);
  /** @type {(texts: string[]) => void} */
  const drawMarks = onChange((texts) => fill(marks, ...texts.map(tag)));
  return {
    element,
    show(agent) {
      const { kind, restarts, memory, reset_at } = agent;
      element.dataset.tone = toneOf(agent);
      setText(phase, words(agent.phase));
      setText(since, `for ${age(agent.since)}${reset_at ? `, resets at ${clock(reset_at)}` : ""}`);
      drawMarks(marksOf(agent));
      const restarted = restarts && `${restarts} ${restarts === 1 ? "restart" : "restarts"}`;
      setText(figures, [kind, restarted, memory && size(memory)].filter(Boolean).join(" · "));
      if (agent.question) setText(detail, tellsQuestion ? summary(agent.question) : "");
      else setText(detail, agent.detail ?? "");
    },
  };
}

/** @returns {Part} */
export function facts() {
  const list = h("dl", { class: "facts card" });
  /** @type {(known: Record<string, string | undefined>) => void} */
  const draw = onChange((known) => {
    const pairs = Object.entries(known).filter(([, value]) => value);
    fill(list, ...pairs.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
  });
  return {
    element: section("Details", null, list),
    show: ({ command, dir, pid, exit_code, last_turn: turn }) =>
      draw({
        "Last turn": turn ? `${turn.outcome} at ${clock(turn.ended_at)}\n${turn.message ?? ""}` : undefined,
        Command: command.join(" "),
        Directory: dir,
        Pid: pid?.toString(),
        "Exit code": exit_code?.toString(),
      }),
  };
}

/**
 * @param {Agent} agent
 * @param {AbortSignal} signal
 * @param {() => void} refresh Asks for the agents anew.
 * @returns {Part}
 */
export function agentView({ name, watched }, signal, refresh) {
  const [buttons, asked, prompt] = [
    controls(name, refresh),
    question(name, refresh),
    composer(name, refresh),
  ];
  const [state, details] = [standing(false), facts()];
  const element = h(
    "article",
    {},
    h("header", { class: "title" }, h("h1", { tabindex: "-1" }, name), buttons.element, state.element),
    buttons.notice,
    asked.element,
    timeline(name, signal),
    !watched && section("Screen", null, screen(name, signal), prompt.element),
    evidence(name, signal),
    table(subagents(name), signal),
    events(`history?agent=${name}&`, false, signal),
    details.element,
  );
  return {
    element,
    show(agent) {
      for (const part of [buttons, asked, prompt, state, details]) part.show(agent);
    },
  };
}
