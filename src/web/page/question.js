// The dialog that an agent is showing, and every way to answer it.

import { orderly } from "./controls.js";
import { button, fill, h, onChange } from "./dom.js";
import { revealed } from "./format.js";

/** New buttons are dead for this many milliseconds, so that a tap aimed at the last question misses. */
const SETTLING = 700;

/** @type {Record<string, string>} */
const TITLES = {
  permission: "It asks for permission",
  trust: "It asks whether to trust this folder",
  login: "It needs you to log in",
  limit: "It has reached a limit",
  other: "It shows a window",
};

/** @typedef {(words: string, answer: object) => void} Reply */

/** @param {Question} asked */
function offered({ options, descriptions, text_option }) {
  const all = options.map((label, place) => ({ label, about: descriptions?.[place] }));
  return all.filter(({ label }) => label && label !== text_option);
}

/** @param {{label: string, about?: string}} option */
const caption = ({ label, about }) => h("span", {}, label, about && h("small", {}, about));

/**
 * Boxes to tick and a field for a person's own words, which one button submits.
 * @param {Question} asked
 * @param {Reply} reply
 */
function form(asked, reply) {
  const boxes = (asked.multiple ? offered(asked) : []).map((option) => {
    const box = h("input", { type: "checkbox", value: option.label });
    return { box, label: h("label", {}, box, caption(option)) };
  });
  const field = h("input", {
    "aria-label": "Your own answer",
    placeholder: "Your own answer",
    maxlength: "1000",
  });
  const last = h(
    "div",
    { class: "buttons own" },
    asked.takes_text && field,
    h("button", { class: "primary" }, "Answer"),
  );
  const element = h("form", {}, ...boxes.map(({ label }) => label), last);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const options = boxes.filter(({ box }) => box.checked).map(({ box }) => box.value);
    if (options.length > 0 || field.value.trim())
      reply("Answering…", { options, text: field.value.trim() || null });
    else (boxes[0]?.box ?? field).focus();
  });
  return element;
}

/**
 * @param {string} name
 * @param {Question} asked
 * @param {Reply} reply
 */
function answers(name, asked, reply) {
  const force = h("input", { type: "checkbox" });
  const buttons = (asked.multiple ? [] : offered(asked)).map((option) =>
    button(caption(option), () =>
      reply(`Choosing “${option.label}”…`, { option: option.label, force: force.checked }),
    ),
  );
  const hasForm = asked.multiple || asked.takes_text;
  const attach = h("p", {}, "To do more than dismiss it, run ", h("code", {}, `sheepdog attach ${name}`));
  const element = h(
    "fieldset",
    { disabled: "" },
    !asked.complete && buttons.length > 0 && h("label", {}, force, "Let me approve it unseen"),
    buttons.length > 0 && h("div", { class: "buttons options" }, ...buttons),
    hasForm && form(asked, reply),
    buttons.length === 0 && !hasForm && attach,
    button("Dismiss", () => reply("Dismissing…", { dismiss: true }), { class: "dismiss" }),
  );
  setTimeout(() => element.removeAttribute("disabled"), SETTLING);
  return element;
}

/**
 * @param {string} name
 * @param {() => void} refresh
 * @returns {Part}
 */
export function question(name, refresh) {
  const { notice, give } = orderly(refresh);
  const card = h("section", { class: "question", "aria-label": "Question" });
  /** The keys of an answer change the dialog, and nobody should answer it while they do. */
  let isAnswering = false;

  /** @type {(asked: Question | null) => void} */
  const draw = onChange((asked) => {
    card.hidden = !asked;
    if (!asked) return;
    const { id, kind, text, request, complete } = asked;
    /** @type {Reply} */
    const reply = async (words, answer) => {
      isAnswering = card.inert = true;
      await give(`agents/${name}/answer`, words, { id, ...answer });
      isAnswering = card.inert = false;
    };
    fill(
      card,
      h("h2", {}, TITLES[kind] ?? "It has a question"),
      h("pre", { class: "words" }, text),
      request !== null && h("h3", {}, "Its request"),
      request !== null && h("pre", { class: "request" }, ...marked(revealed(request))),
      !complete && h("p", { class: "incomplete" }, "Not all that this would approve can be shown."),
      answers(name, asked, reply),
    );
    card.scrollIntoView({ block: card.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
  });
  // The notice is outside the card, because a refusal often means that the question has gone.
  return { element: h("div", {}, card, notice), show: (agent) => isAnswering || draw(agent.question) };
}

/**
 * Colours the lines that a diff adds and removes. The text stays exactly as it is.
 * @param {string} request
 */
export function marked(request) {
  if (!/^(?:@@|--- |\*\*\* )/m.test(request)) return [request];
  const line = (/** @type {string} */ text) =>
    /^[+-]/.test(text) ? h(text[0] === "+" ? "ins" : "del", {}, text) : text;
  return request.split(/(?<=\n)/).map(line);
}
