// One agent: how it stands, what it asks, and all that is known of it.

import { composer } from "./composer.js";
import { controls } from "./controls.js";
import { conversation } from "./conversation.js";
import { choice, fill, h, onChange, section, setText } from "./dom.js";
import { events } from "./events.js";
import { evidence } from "./evidence.js";
import { age, clock, size, spending, summary, words } from "./format.js";
import { question } from "./question.js";
import { screen } from "./screen.js";
import { hasEnded, marksOf, tag, toneOf } from "./status.js";
import { table } from "./table.js";
import { queue } from "./tasks.js";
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
    Task: (subagent) => subagent.task ?? subagent.id,
    State: (subagent) => (subagent.inferred ? `${subagent.state} (inferred)` : subagent.state),
  },
});

/**
 * @param {boolean} tellsQuestion Whether to show the agent's question, because nothing else on the page does.
 * @returns {Part}
 */
export function agentStatus(tellsQuestion) {
  const [phase, since, marks] = [h("span", { class: "phase" }), h("span"), h("span", { class: "marks" })];
  const [figures, detail] = [h("span", { class: "figures" }), h("p", { class: "detail" })];
  const paused = h("p", {}, "The agent works on, and sheepdog applies no remedy.");
  const element = h(
    "div",
    { class: "agent-status" },
    h("p", {}, phase, " ", since, marks, figures),
    detail,
    paused,
  );
  /** @type {(texts: string[]) => void} */
  const drawMarks = onChange((texts) => fill(marks, ...texts.map(tag)));
  return {
    element,
    show(agent) {
      const { kind, restarts, memory, reset_at, usage } = agent;
      element.dataset.tone = toneOf(agent);
      setText(phase, words(agent.phase));
      setText(since, `for ${age(agent.since)}${reset_at ? `, resets at ${clock(reset_at)}` : ""}`);
      paused.hidden = !agent.paused || hasEnded(agent);
      drawMarks(marksOf(agent));
      const restarted = restarts && `${restarts} ${restarts === 1 ? "restart" : "restarts"}`;
      setText(
        figures,
        [kind, restarted, memory && size(memory), usage && spending(usage)].filter(Boolean).join(" · "),
      );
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
        Pid: pid ? String(pid) : undefined,
        "Exit code": exit_code?.toString(),
      }),
  };
}

/**
 * The conversation, and the screen as a second view. Until a person chooses, whichever has something to show.
 * @param {Agent} agent
 * @param {AbortSignal} signal
 * @param {HTMLElement} prompt
 */
function views({ name, kind, watched }, signal, prompt) {
  const shown = watched ? null : h("section", { "aria-label": "Screen" }, screen(name, signal));
  if (kind === "generic") return shown && h("div", { class: "views" }, shown, prompt);
  let isChosen = false;
  const show = (/** @type {string} */ label) => {
    talk.hidden = label !== "Conversation" && !watched;
    if (shown) shown.hidden = !talk.hidden;
    for (const each of tabs.children) each.ariaPressed = String(each.textContent === label);
  };
  const onLoad = (/** @type {boolean} */ hasEntries) =>
    isChosen || show(hasEntries ? "Conversation" : "Screen");
  const talk = h("section", { "aria-label": "Conversation" }, conversation(name, null, signal, onLoad));
  const tabs = choice("View", ["Conversation", "Screen"], "Conversation", (label) => {
    isChosen = true;
    show(label);
  });
  show("Conversation");
  return h("div", { class: "views" }, shown && tabs, talk, shown, shown && prompt);
}

/**
 * @param {Agent} agent
 * @param {AbortSignal} signal
 * @param {() => void} refresh Asks for the agents anew.
 * @returns {Part}
 */
export function agentView(agent, signal, refresh) {
  const { name, kind, watched } = agent;
  const [buttons, asked, prompt] = [
    controls(agent, refresh),
    question(name, refresh),
    composer(name, refresh),
  ];
  const [state, details] = [agentStatus(false), facts()];
  const element = h(
    "article",
    {},
    h("header", { class: "title" }, h("h1", { tabindex: "-1" }, name), buttons.element, state.element),
    buttons.notice,
    asked.element,
    views(agent, signal, prompt.element),
    !watched && kind !== "generic" && queue(name, signal, refresh),
    timeline(name, signal),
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
