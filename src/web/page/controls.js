// The buttons that act on an agent, and the way in which every order shows its refusal.

import { order } from "./api.js";
import { button, h, setText } from "./dom.js";
import { reason } from "./format.js";
import { hasEnded } from "./standing.js";

/**
 * Gives one order at a time, and shows what is under way or why it was refused.
 * @param {string} name
 * @param {() => void} refresh
 */
export function orderly(name, refresh) {
  const notice = h("p", { class: "notice", role: "alert" });
  let isBusy = false;
  /**
   * @param {string} verb
   * @param {string} underWay
   * @returns {Promise<boolean>} Whether it was carried out.
   */
  const give = async (verb, underWay, body = {}) => {
    if (isBusy) return false;
    isBusy = true;
    notice.classList.remove("refused");
    setText(notice, underWay);
    try {
      await order(name, verb, body);
      setText(notice, "");
      return true;
    } catch (error) {
      notice.classList.add("refused");
      setText(notice, reason(error));
      return false;
    } finally {
      isBusy = false;
      refresh();
    }
  };
  return { notice, give };
}

/**
 * Cancel has the focus, so that a second Enter does no harm.
 * @param {HTMLElement} parent
 * @param {string} verb
 * @param {string} name
 * @param {string} consequence
 * @returns {Promise<boolean>}
 */
function confirmed(parent, verb, name, consequence) {
  const cancel = button("Cancel", () => dialog.close(), { autofocus: "" });
  const proceed = button(verb, () => dialog.close("yes"), { class: "danger" });
  const title = `${verb} ${name}?`;
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), h("p", {}, consequence));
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

/**
 * @param {string} name
 * @param {() => void} refresh
 * @returns {Part & {notice: HTMLElement}}
 */
export function controls(name, refresh) {
  const { notice, give } = orderly(name, refresh);
  let isPaused = false;
  const pause = button(
    "Pause",
    () => (isPaused ? give("unpause", "Unpausing…") : give("pause", "Pausing…")),
    {
      title: "While it is paused, sheepdog applies no remedy. The agent itself works on.",
    },
  );
  const restart = button("Restart", async () => {
    const consequence =
      "Whatever it is doing is cut short, and a new run resumes its conversation, if it has one.";
    if (await confirmed(element, "Restart", name, consequence)) await give("restart", "Restarting…");
  });
  const stop = button("Stop", async () => {
    const consequence = "It ends, with every process that it started, and stays stopped until you start it.";
    if (await confirmed(element, "Stop", name, consequence)) await give("stop", "Stopping…");
  });
  const start = button("Start", () => give("start", "Starting…"));
  const element = h("div", { class: "buttons" }, pause, restart, stop, start);
  return {
    element,
    notice,
    show(agent) {
      isPaused = agent.paused;
      setText(pause, isPaused ? "Unpause" : "Pause");
      element.hidden = agent.watched;
      start.hidden = !hasEnded(agent);
      for (const each of [pause, restart, stop]) each.hidden = hasEnded(agent);
    },
  };
}
