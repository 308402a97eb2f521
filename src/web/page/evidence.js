// An agent's evidence folders, each of which opens to show its text files.

import { get } from "./api.js";
import { choice, h, keyed, section, setText } from "./dom.js";
import { reason, stamp, words } from "./format.js";
import { failureNotice, poll } from "./poll.js";
import { tag } from "./status.js";

/** @type {Record<string, string>} */
const FILES = {
  Summary: "summary.txt",
  Stacks: "stacks.txt",
  Screen: "screen.txt",
  Output: "output.txt",
  Report: "report.json",
};

/**
 * @param {string} name
 * @param {Evidence} saved
 */
function folder(name, saved) {
  const contents = h("pre", { class: "screen", tabindex: "0" });
  const address = `agents/${name}/evidence/${encodeURIComponent(saved.path.split("/").pop() ?? "")}`;
  let wanted = "Summary";
  /** @param {string} label */
  const open = async (label) => {
    wanted = label;
    /** @type {Promise<{text: string, cut: boolean}>} */
    const file = get(`${address}/${FILES[label]}`);
    const text = await file.then(
      ({ text, cut }) => (cut ? `${text}\n… The file has the rest.` : text),
      reason,
    );
    if (wanted === label) setText(contents, text);
  };
  const summary = h("summary", {}, stamp(saved.time), tag(words(saved.reason)), h("span", {}, saved.cause));
  const files = choice(
    "File",
    Object.keys(FILES).filter((label) => saved.files.includes(FILES[label] ?? "")),
    wanted,
    open,
  );
  const element = h("details", {}, summary, h("div", {}, files, contents, h("code", {}, saved.path)));
  element.addEventListener("toggle", () => open(wanted), { once: true });
  return element;
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function evidence(name, signal) {
  const list = h("div", { class: "evidence card" });
  const element = section("Evidence", null, list);
  /** @type {(folders: Evidence[]) => void} */
  const show = keyed(
    list,
    (saved) => saved.path,
    (saved) => folder(name, saved),
  );
  element.hidden = true;
  const notice = failureNotice();
  const look = async () => {
    /** @type {Evidence[]} */
    const folders = await get(`evidence?agent=${name}`);
    element.hidden = folders.length === 0;
    show(folders.reverse());
  };
  poll(3000, signal, look, { notice });
  return h("div", {}, element, notice);
}
