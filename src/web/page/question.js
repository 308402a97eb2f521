// The dialog that an agent is showing, with a button for each option.

import { orderly } from "./controls.js";
import { button, fill, h, onChange } from "./dom.js";

/** New buttons are dead for this many milliseconds, so that a tap aimed at the last question misses. */
const SETTLING = 700;

/** @type {Record<string, string>} */
const TITLES = {
  permission: "It asks for permission",
  trust: "It asks whether to trust this folder",
  login: "It needs you to log in",
  limit: "It has reached a limit",
};

/**
 * Writes out each character that could hide or reorder the rest.
 * @param {string} text
 */
function revealed(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`,
  );
}

/**
 * @param {string} name
 * @param {() => void} refresh
 * @returns {Part}
 */
export function question(name, refresh) {
  const { notice, give } = orderly(name, refresh);
  const card = h("section", { class: "question", "aria-label": "Question" });

  /** @type {(asked: Question | null) => void} */
  const draw = onChange((asked) => {
    card.hidden = !asked;
    if (!asked) return;
    const { id, kind, text, request, complete, options } = asked;
    const force = h("input", { type: "checkbox" });
    const buttons = options.map((option) =>
      button(option, () => give("answer", `Choosing “${option}”…`, { id, option, force: force.checked }), {
        disabled: "",
      }),
    );
    setTimeout(() => {
      for (const each of buttons) each.disabled = false;
    }, SETTLING);
    const elsewhere = h("p", {}, "Answer it in its terminal: ", h("code", {}, `sheepdog attach ${name}`));
    const answers = buttons.length > 0 ? h("div", { class: "buttons" }, ...buttons) : elsewhere;
    fill(
      card,
      h("h2", {}, TITLES[kind] ?? "It has a question"),
      h("pre", {}, text),
      request !== null && h("h3", {}, "Its request"),
      request !== null && h("pre", { class: "request" }, revealed(request)),
      !complete && h("p", { class: "incomplete" }, "Not all that this would approve can be shown."),
      !complete && buttons.length > 0 && h("label", { class: "force" }, force, "Let me approve it unseen"),
      answers,
    );
  });
  // The notice is outside the card, because a refusal often means that the question has gone.
  return { element: h("div", {}, card, notice), show: (agent) => draw(agent.question) };
}
