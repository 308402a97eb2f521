// Tasks: how one is shown, and an agent's queue.

import { get } from "./api.js";
import { confirmed, orderly } from "./controls.js";
import { conversation } from "./conversation.js";
import { button, h, keyed, section } from "./dom.js";
import { count, length, spending } from "./format.js";
import { failureNotice, poll } from "./poll.js";
import { addressOf, tag } from "./status.js";

/** @type {Record<string, string>} */
const TONES = { passed: "busy", failed: "urgent", running: "calm", queued: "wary" };

const CHECK_LINES = 12;

/** @param {Changes} changes */
function changed({ branch, commits, commit_count, changed, changed_count, uncommitted, uncommitted_count }) {
  const figures = `${count(commit_count, "commit")}, ${count(changed_count, "file")} changed, ${uncommitted_count} uncommitted`;
  const lines = [
    ...commits.map(({ id, subject }) => `${id} ${subject}`),
    ...changed.map((path) => (uncommitted.includes(path) ? `${path} (uncommitted)` : path)),
  ];
  const summary = [
    branch && h("code", {}, branch),
    branch && ": ",
    lines.length > 0 ? figures : "no changes",
  ];
  if (lines.length === 0) return h("p", { class: "figures" }, ...summary);
  return h("details", {}, h("summary", {}, ...summary), h("pre", {}, lines.join("\n")));
}

/**
 * @param {Task} task
 * @param {{state?: string, namesAgent?: boolean, tools?: HTMLElement | false, signal: AbortSignal}} options
 */
export function taskCard(task, { state = task.state, namesAgent, tools, signal }) {
  const { agent, prompt, why, check, changes, usage, rounds, started_at, ended_at } = task;
  const number = Number(task.id.split(":")[1]);
  const time = started_at && ended_at && length((Date.parse(ended_at) - Date.parse(started_at)) / 1000);
  const figures = [
    rounds > 0 && count(rounds, "round"),
    time,
    usage && spending(usage),
    task.taken_over_by && `taken over by ${task.taken_over_by} at a usage limit`,
  ].filter(Boolean);
  const output =
    task.state !== "passed" && check?.output.trimEnd().split("\n").slice(-CHECK_LINES).join("\n");
  const talk = h("details", {}, h("summary", {}, "Its conversation"));
  talk.addEventListener("toggle", () => talk.append(conversation(agent, number, signal, () => {})), {
    once: true,
  });
  return h(
    "li",
    { "data-tone": TONES[task.state] ?? "over" },
    h(
      "header",
      {},
      tag(state),
      namesAgent && h("a", { href: addressOf(agent) }, agent),
      h("span", {}, `task ${number}`),
      tools,
    ),
    h("p", { class: "prompt" }, prompt),
    why && h("p", { class: "why" }, why),
    task.done_when && h("p", { class: "figures" }, "Check: ", h("code", {}, task.done_when)),
    output && h("pre", {}, output),
    changes && changed(changes),
    figures.length > 0 && h("p", { class: "figures" }, figures.join(" · ")),
    ended_at && task.session_id && talk,
  );
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 * @param {() => void} refreshAgents
 */
export function queue(name, signal, refreshAgents) {
  const { notice, give } = orderly(() => {
    refresh();
    refreshAgents();
  });
  const [list, failure] = [h("ol", { class: "tasks card" }), failureNotice()];
  /** @param {Task} task */
  const card = (task) => {
    const cancel = async () => {
      const consequence = "A turn that is under way goes on, but is not checked and gets no other round.";
      if (task.state === "running" && !(await confirmed(element, "Remove", "this task", consequence))) return;
      await give(`tasks/${task.id}/cancel`, "Cancelling…");
    };
    return taskCard(task, {
      tools: !task.ended_at && button("Cancel task", cancel, { class: "quiet" }),
      signal,
    });
  };
  const draw = keyed(list, (task) => JSON.stringify(task), card);
  const look = async () => {
    draw(await get(`tasks?agent=${name}`));
    list.dataset.empty = "It has no tasks.";
  };
  const refresh = poll(2000, signal, look, { notice: failure });

  const prompt = h("textarea", { rows: "2", placeholder: "What to do", "aria-label": "Task", required: "" });
  const check = h("input", {
    placeholder: "A command that passes when it is done",
    "aria-label": "Check",
    autocapitalize: "off",
  });
  const form = h(
    "form",
    { class: "new-task" },
    prompt,
    check,
    h("button", { class: "primary" }, "Add to the queue"),
  );
  form.hidden = true;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const task = { prompt: prompt.value, done_when: check.value.trim() || null };
    if (!(await give(`agents/${name}/tasks`, "Adding…", task))) return;
    form.reset();
    form.hidden = true;
  });
  const add = button("Add a task", () => form.toggleAttribute("hidden") || prompt.focus(), {
    class: "quiet",
  });
  const element = section("Tasks", add, form, notice, list, failure);
  return element;
}
