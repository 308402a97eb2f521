// The first page: who needs a person, what came of the tasks, and what happened on the way.

import { get } from "./api.js";
import { choice, fill, h, keyed, onChange, section, setText } from "./dom.js";
import { count, spending, stamp, summary, words } from "./format.js";
import { failureNotice, poll } from "./poll.js";
import { addressOf, hasEnded, tag, toneOf } from "./status.js";
import { taskCard } from "./tasks.js";

/** @type {Record<string, number>} */
const WINDOWS = { "12h": 43_200, "24h": 86_400, "7d": 604_800 };

/** In the order in which they deserve a glance. @type {Record<string, string>} */
const STATES = {
  failed: "failed",
  running: "unfinished",
  queued: "not reached",
  passed: "passed",
  ended: "ended unchecked",
  cancelled: "cancelled",
};

/** @type {Record<string, string>} */
const OUTCOMES = { recovered: "busy", failed: "urgent", relapsed: "wary", ongoing: "wary" };

/** @typedef {{time?: string, agent?: string, tone: string, label: string, text: string}} Line */

/** @param {string} title */
function lines(title) {
  const list = h("ol", { class: "lines card" });
  const element = section(title, null, list);
  const line = (/** @type {Line} */ { time, agent, tone, label, text }) =>
    h(
      "li",
      { "data-tone": tone },
      h("header", {}, tag(label), agent && h("a", { href: addressOf(agent) }, agent), time && stamp(time)),
      h("p", {}, text),
    );
  element.hidden = true;
  /** @type {(all: Line[]) => void} */
  const draw = onChange((all) => {
    element.hidden = all.length === 0;
    fill(list, ...all.map(line));
  });
  return { element, draw };
}

/**
 * @param {Report} report
 * @returns {Line[]}
 */
function troubles({ agents, incidents, notices }) {
  const ofAgents = agents.flatMap(({ name, troubles }) =>
    troubles.map(({ found_at, outcome, trouble, why, remedies }) => {
      const tried = remedies.map(words).join(", ");
      const text = `${words(trouble)}: ${why}${tried && `\nRemedies: ${tried}`}`;
      return { time: found_at, agent: name, tone: OUTCOMES[outcome] ?? "over", label: words(outcome), text };
    }),
  );
  return [
    ...ofAgents,
    ...incidents.map(({ opened_at, why, agents }) => ({
      time: opened_at,
      tone: "wary",
      label: "incident",
      text: `${why} (${agents.join(", ")})`,
    })),
    ...notices.map(({ time, message }) => ({ time, tone: "wary", label: "sheepdog", text: message })),
  ].sort((one, other) => Date.parse(other.time) - Date.parse(one.time));
}

/** @param {Report} report */
function headline({ tasks, agents }) {
  const counts = Object.entries(STATES).flatMap(([state, label]) => {
    const number = tasks.filter((task) => task.state === state).length;
    return number > 0 && state !== "cancelled" ? [`${number} ${label}`] : [];
  });
  const usages = agents.flatMap(({ usage }) => usage ?? []);
  const recovered = agents
    .flatMap(({ troubles }) => troubles)
    .filter(({ outcome }) => outcome === "recovered");
  return [
    counts.length > 0 ? `Tasks: ${counts.join(", ")}.` : "No tasks in this time.",
    recovered.length > 0 && `Recovered from ${count(recovered.length, "trouble")}.`,
    usages.length > 0 && `These agents have spent ${spending(...usages)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * @param {AbortSignal} signal
 * @returns {Page}
 */
export function report(signal) {
  const [waiting, decided, met] = [lines("Waiting for you"), lines("Decided without you"), lines("Troubles")];
  const [lead, list, notice] = [h("p", { class: "lead" }), h("ol", { class: "tasks card" }), failureNotice()];
  const tasks = section("Tasks", null, list);
  /** @type {(all: {task: Task, state: string}[]) => void} */
  const drawTasks = keyed(list, JSON.stringify, ({ task, state }) =>
    taskCard(task, { state, namesAgent: true, signal }),
  );
  let chosen = "24h";
  const look = async () => {
    /** @type {Report} */
    const all = await get(`report?last=${WINDOWS[chosen]}`);
    const isGoing = (/** @type {Task} */ task) =>
      !task.ended_at && all.agents.some((it) => it.name === task.agent && !hasEnded(it));
    const ofState = (/** @type {string} */ state) => all.tasks.filter((task) => task.state === state);
    const inOrder = Object.keys(STATES).flatMap(ofState);
    drawTasks(
      inOrder.map((task) => ({
        task,
        state: isGoing(task) ? task.state : (STATES[task.state] ?? task.state),
      })),
    );
    tasks.hidden = inOrder.length === 0;
    setText(lead, headline(all));
    met.draw(troubles(all));
    decided.draw(
      all.agents.flatMap(({ name, decisions }) =>
        decisions.map(({ time, decision, question }) => ({
          time,
          agent: name,
          tone: "calm",
          label: words(decision),
          text: question,
        })),
      ),
    );
  };
  tasks.hidden = true;
  const refresh = poll(5000, signal, look, { notice });
  const windows = choice("Look back", Object.keys(WINDOWS), chosen, (label) => {
    chosen = label;
    refresh();
  });
  const title = h("header", { class: "title" }, h("h1", { tabindex: "-1" }, "Report"), windows);
  return {
    element: h("article", {}, title, lead, notice, waiting.element, tasks, decided.element, met.element),
    showAll: (agents) =>
      waiting.draw(
        agents
          .filter((agent) => toneOf(agent) === "urgent")
          .map(({ name, phase, since, question, detail }) => ({
            time: since,
            agent: name,
            tone: "urgent",
            label: phase === "failed" ? "failed" : "needs you",
            text: (question ? summary(question) : (detail ?? "")).slice(0, 300),
          })),
      ),
  };
}
