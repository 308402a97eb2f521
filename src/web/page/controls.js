// The buttons that act on an agent, and the way in which every order shows its refusal.

import { order } from "./api.js";
import { button, h, setText } from "./dom.js";
import { reason } from "./format.js";
import { hasEnded } from "./status.js";

/** A refusal is shown for this many milliseconds. By then it says nothing of the present. */
const REFUSAL_LIFE = 20_000;

/**
 * Shows what is under way, or why it was refused. Only a repeat of an order that is under way is dropped.
 * @param {() => void} refresh
 */
export function orderly(refresh) {
  const notice = h("p", { class: "notice", role: "alert" });
  /** @type {Map<string, string>} */
  const underWay = new Map();
  let [refusal, timer] = ["", 0];
  const tell = (/** @type {string} */ why) => {
    clearTimeout(timer);
    refusal = why;
    if (why) timer = setTimeout(() => tell(""), REFUSAL_LIFE);
    notice.classList.toggle("refused", Boolean(why));
    setText(notice, why || [...underWay.values()].join(" "));
  };
  /**
   * @param {string} path
   * @param {string} words
   * @returns {Promise<boolean>} Whether it was carried out.
   */
  const give = async (path, words, body = {}) => {
    const key = JSON.stringify([path, body]);
    if (underWay.has(key)) return false;
    underWay.set(key, words);
    tell("");
    const why = await order(path, body).then(() => "", reason);
    underWay.delete(key);
    tell(why || refusal);
    refresh();
    return !why;
  };
  return { notice, give, clear: () => tell("") };
}

/**
 * Cancel has the focus, so that a second Enter does no harm.
 * @param {HTMLElement} parent
 * @param {string} verb
 * @param {string} name
 * @param {string} consequence
 * @param {HTMLElement} [field]
 * @returns {Promise<boolean>}
 */
export function confirmed(parent, verb, name, consequence, field) {
  const cancel = button("Cancel", () => dialog.close(), { autofocus: "" });
  const proceed = button(verb, () => dialog.close("yes"), { class: field ? "primary" : "danger" });
  const title = `${verb} ${name}?`;
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), h("p", {}, consequence), field);
  dialog.append(h("div", { class: "buttons" }, cancel, proceed));
  parent.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** @param {Agent} agent */
function startingMeans({ kind, has_work_left }) {
  if (kind === "generic") return "Its command is run again.";
  return has_work_left
    ? "With no prompt, it goes on with the work that was stopped. A prompt is given to it instead."
    : "It has no work left. With no prompt, it opens its conversation and waits.";
}

/**
 * @param {Agent} agent
 * @param {() => void} refresh
 * @returns {Part & {notice: HTMLElement}}
 */
export function controls(agent, refresh) {
  const [{ notice, give }, { name }] = [orderly(refresh), agent];
  const path = `agents/${name}`;
  const pause = button("Pause recovery", () =>
    agent.paused ? give(`${path}/unpause`, "Resuming recovery…") : give(`${path}/pause`, "Pausing recovery…"),
  );
  const restart = button("Restart", async () => {
    const consequence =
      "Whatever it is doing is cut short, and a new run resumes its conversation, if it has one.";
    if (await confirmed(element, "Restart", name, consequence)) await give(`${path}/restart`, "Restarting…");
  });
  const stop = button("Stop", async () => {
    const consequence = "It ends, with every process that it started, and stays stopped until you start it.";
    if (await confirmed(element, "Stop", name, consequence)) await give(`${path}/stop`, "Stopping…");
  });
  const prompt = h("textarea", { rows: "3", "aria-label": "Prompt to start with", placeholder: "A prompt" });
  const start = button("Start", async () => {
    prompt.hidden = agent.kind === "generic";
    if (!(await confirmed(element, "Start", name, startingMeans(agent), prompt))) return;
    if (await give(`${path}/start`, "Starting…", { prompt: prompt.value.trim() || null })) prompt.value = "";
  });
  const element = h("div", { class: "buttons" }, pause, restart, stop, start);
  return {
    element,
    notice,
    show(latest) {
      agent = latest;
      setText(pause, agent.paused ? "Resume recovery" : "Pause recovery");
      element.hidden = agent.watched;
      start.hidden = !hasEnded(agent);
      for (const each of [pause, restart, stop]) each.hidden = hasEnded(agent);
    },
  };
}
