// An agent's conversation: its end, kept up to date, and the earlier pages that are asked for.

import { changes, get } from "./api.js";
import { button, h, keyed, setText } from "./dom.js";
import { reason, revealed, stamp } from "./format.js";
import { failureNotice, poll } from "./poll.js";
import { marked } from "./question.js";

/**
 * Markdown stays text. Only fenced code is set apart.
 * @param {string} text
 */
function prose(text) {
  const part = (/** @type {string} */ words, /** @type {number} */ place) =>
    place % 2 ? h("pre", {}, words.replace(/\n$/, "")) : words.trim() && h("p", {}, words.trim());
  return text.split(/^```[\w+-]*$\n?/m).map(part);
}

/** @param {Said & {call: ToolUse}} said */
function folded({ text, call: { tool, input, result, failed } }) {
  const state = failed ? "failed" : result === null ? "no result yet" : "";
  const summary = h(
    "summary",
    {},
    h("b", {}, tool),
    h("code", {}, text),
    state && h("span", { class: "tag" }, state),
  );
  const element = h("details", failed ? { "data-tone": "urgent" } : {}, summary);
  const open = () =>
    element.append(h("pre", {}, ...marked(revealed(input))), h("pre", { class: "result" }, result ?? ""));
  element.addEventListener("toggle", open, { once: true });
  return element;
}

/** @param {Said} said */
function entry(said) {
  const { type, time, text, call } = said;
  if (call) return h("li", { class: "call" }, folded({ ...said, call }));
  if (type === "cut_short") return h("li", { class: "cut" }, "The turn was cut short.");
  return h("li", { class: type }, ...prose(text), type === "prompt" && time && stamp(time));
}

/**
 * @param {string} name
 * @param {number | null} task That task's conversation, rather than the present one.
 * @param {AbortSignal} signal
 * @param {(hasEntries: boolean) => void} onLoad
 */
export function conversation(name, task, signal, onLoad) {
  const path = `agents/${name}/conversation?${task === null ? "" : `task=${task}`}`;
  /** All that has been read. @type {Conversation} */
  let known = { session_id: null, entries: [], before: null };
  const [list, notice] = [h("ol"), failureNotice()];
  const draw = keyed(list, (said) => `${said.id} ${said.call?.result?.length}`, entry);
  const earlier = button("Show earlier", async () => {
    const from = known.before;
    /** @type {Conversation | string} */
    const page = await get(`${path}&before=${from}`).catch(reason);
    if (typeof page === "string") return setText(notice, page);
    if (known.before !== from) return;
    const [ids, below] = [new Set(known.entries.map(({ id }) => id)), box.scrollHeight - box.scrollTop];
    show({ ...page, entries: [...page.entries.filter(({ id }) => !ids.has(id)), ...known.entries] });
    box.scrollTop = box.scrollHeight - below;
  });
  const box = h("div", { class: "conversation card", tabindex: "0" }, earlier, list);
  const show = (/** @type {Conversation} */ all) => {
    known = all;
    earlier.hidden = known.before === null;
    list.dataset.empty = "No conversation is saved yet.";
    draw(known.entries);
  };
  earlier.hidden = true;

  let follows = true;
  box.addEventListener("scroll", () => {
    follows = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  });
  const follow = () => follows && box.scrollTo(0, box.scrollHeight);
  new ResizeObserver(follow).observe(box);

  /** @type {() => Promise<Conversation | null>} */
  const latest = changes(path);
  const look = async () => {
    const page = await latest();
    if (!page) return;
    // The last page takes the place of all from its first entry on. If that is not known, there is a gap.
    const overlap = known.entries.findIndex(({ id }) => id === page.entries[0]?.id);
    const goesOn = overlap >= 0 && page.session_id === known.session_id;
    show(goesOn ? { ...known, entries: [...known.entries.slice(0, overlap), ...page.entries] } : page);
    onLoad(known.entries.length > 0);
    follow();
  };
  poll(task === null ? 1000 : 5000, signal, look, { notice });
  return h("div", {}, box, notice);
}
