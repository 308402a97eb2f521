// The box in which a prompt is written and sent.

import { orderly } from "./controls.js";
import { h } from "./dom.js";
import { hasEnded } from "./standing.js";

/** What has been written for each agent and not sent. @type {Map<string, string>} */
const drafts = new Map();

/**
 * @param {string} name
 * @param {() => void} refresh
 * @returns {Part}
 */
export function composer(name, refresh) {
  const { notice, give } = orderly(name, refresh);
  const box = h("textarea", {
    rows: "1",
    placeholder: "Send a prompt",
    "aria-label": "Prompt",
    required: "",
  });
  const element = h("form", { class: "composer" }, box, h("button", { class: "primary" }, "Send"), notice);
  box.value = drafts.get(name) ?? "";
  box.addEventListener("input", () => drafts.set(name, box.value));
  box.addEventListener("keydown", (event) => {
    // A touch keyboard has no Shift-Enter, so there Enter breaks the line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    element.requestSubmit();
  });
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    const text = box.value;
    if (!(await give("send", "Typing…", { text }))) return;
    if (box.value === text) box.value = "";
    if (drafts.get(name) === text) drafts.delete(name);
  });
  return {
    element,
    show(agent) {
      element.hidden = hasEnded(agent) || !agent.terminal;
    },
  };
}
