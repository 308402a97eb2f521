// An agent's screen, as text.

import { get } from "./api.js";
import { h, setText } from "./dom.js";
import { poll } from "./poll.js";

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function screen(name, signal) {
  const element = h("pre", { class: "screen", tabindex: "0", role: "group", "aria-label": "Its screen" });
  poll(700, signal, async () => {
    // Redrawing would take away what somebody is about to copy.
    const selection = getSelection();
    if (selection && !selection.isCollapsed && element.contains(selection.anchorNode)) return;
    /** @type {{text: string}} */
    const { text } = await get(`agents/${name}/screen`);
    const follows = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    setText(element, text.trimEnd());
    if (follows) element.scrollTop = element.scrollHeight;
  });
  return element;
}
