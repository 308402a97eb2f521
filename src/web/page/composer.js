// The box in which a prompt is written and sent, and the button that interrupts a turn.

import { orderly } from "./controls.js";
import { button, h, onChange, setText } from "./dom.js";
import { draftOf, keepDraft } from "./session.js";
import { hasEnded, isBusy } from "./status.js";

/**
 * @param {string} name
 * @param {() => void} refresh
 * @returns {Part}
 */
export function composer(name, refresh) {
  const { notice, give, clear } = orderly(refresh);
  const box = h("textarea", {
    rows: "1",
    placeholder: "Send a prompt",
    "aria-label": "Prompt",
    required: "",
  });
  const noteText = () => {
    keepDraft(name, box.value);
    setText(interrupt, box.value.trim() ? "Interrupt and send" : "Interrupt");
  };
  /**
   * @param {string} verb
   * @param {string} words
   */
  const submit = async (verb, words) => {
    const text = box.value;
    if (!(await give(`agents/${name}/${verb}`, words, { text: text.trim() ? text : null }))) return;
    if (box.value === text) box.value = "";
    if (draftOf(name) === text) noteText();
  };
  const interrupt = button("Interrupt", () => submit("interrupt", "Interrupting…"));
  const buttons = h("div", { class: "buttons" }, interrupt, h("button", { class: "primary" }, "Send"));
  const element = h("form", { class: "composer" }, box, buttons, notice);
  box.value = draftOf(name);
  noteText();
  box.addEventListener("input", noteText);
  box.addEventListener("keydown", (event) => {
    // A touch keyboard has no Shift-Enter, so there Enter breaks the line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    element.requestSubmit();
  });
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    void submit("send", "Typing…");
  });
  // A refusal was about the dialog that was open then.
  const followDialog = onChange((id) => id || clear());
  return {
    element,
    show(agent) {
      // A headless agent that has asked a question is resumed with the answer.
      element.hidden = hasEnded(agent) || !(agent.terminal || agent.needs_you);
      interrupt.hidden = !isBusy(agent) || agent.kind === "generic";
      followDialog(agent.question?.id ?? null);
    },
  };
}
