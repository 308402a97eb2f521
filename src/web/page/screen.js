// An agent's screen, as text.

import { get } from "./api.js";
import { h, setText } from "./dom.js";
import { failureNotice, poll } from "./poll.js";

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function screen(name, signal) {
  const element = h("pre", { class: "screen", tabindex: "0", role: "group", "aria-label": "Its screen" });
  const notice = failureNotice();
  const look = async () => {
    if (element.isConnected && !element.checkVisibility()) return;
    // Redrawing would take away what somebody is about to copy.
    const selection = getSelection();
    if (selection && !selection.isCollapsed && element.contains(selection.anchorNode)) return;
    /** @type {{text: string}} */
    const { text } = await get(`agents/${name}/screen`);
    const follows = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    setText(element, text.trimEnd());
    if (follows) element.scrollTop = element.scrollHeight;
  };
  const refresh = poll(700, signal, look, { notice });
  // It has no size while the conversation is shown in its place.
  new ResizeObserver(refresh).observe(element);
  return h("div", {}, element, notice);
}
