// An agent's phases over time as one bar, with its troubles and remedies marked above it.

import { get } from "./api.js";
import { choice, fill, h, section, setText } from "./dom.js";
import { clock, length, words } from "./format.js";
import { failureNotice, poll } from "./poll.js";

/** @type {Record<string, number>} */
const WINDOWS = { "15m": 900, "1h": 3600, "12h": 43_200, "7d": 604_800 };

/** It lasts from one agent to the next. */
let chosen = "12h";

/** @param {Timeline} timeline */
function draw({ from, to, spans, seconds, marks }) {
  if (spans.length === 0) return [h("p", { class: "empty" }, "Nothing is on record for this time.")];
  /** @param {string} time */
  const percent = (time) =>
    (100 * (Date.parse(time) - Date.parse(from))) / (Date.parse(to) - Date.parse(from));
  const bands = spans.map((span) => {
    const title = `${words(span.phase)}, ${clock(span.from)} to ${clock(span.to)}`;
    const band = h("span", { "data-phase": span.phase, title });
    band.style.width = `${percent(span.to) - percent(span.from)}%`;
    return band;
  });
  const pins = marks.map(({ type, time, text }) => {
    const pin = h("span", { class: "pin", "data-type": type, title: `${clock(time)} ${text}` });
    pin.style.left = `${percent(time)}%`;
    return pin;
  });
  const totals = Object.entries(seconds)
    .filter(([, taken]) => taken >= 1)
    .sort(([, one], [, other]) => other - one)
    .map(([phase, taken]) => entry(h("i", { "data-phase": phase }), words(phase), length(taken)));
  const keys = Object.entries({ "trouble.found": "troubles", remedy: "remedies" }).flatMap(
    ([type, label]) => {
      const count = marks.filter((mark) => mark.type === type).length;
      return count > 0 ? [entry(h("i", { class: "pin", "data-type": type }), label, String(count))] : [];
    },
  );
  return [
    h("div", { class: "pins" }, ...pins),
    h("div", { class: "bands" }, ...bands),
    h("div", { class: "axis" }, h("span", {}, clock(from)), h("span", {}, "now")),
    h("ul", { class: "legend" }, ...totals, ...keys),
  ];
}

/**
 * @param {Element} swatch
 * @param {string} label
 * @param {string} amount
 */
function entry(swatch, label, amount) {
  return h("li", {}, swatch, `${label} `, h("b", {}, amount));
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function timeline(name, signal) {
  const body = h("div", { class: "timeline" });
  const [caption, notice] = [h("p", { class: "caption" }), failureNotice()];
  // A finger cannot hover.
  body.addEventListener("click", ({ target }) =>
    setText(caption, target instanceof HTMLElement ? target.title : ""),
  );
  const look = async () => fill(body, ...draw(await get(`agents/${name}/timeline?last=${WINDOWS[chosen]}`)));
  const refresh = poll(3000, signal, look, { notice });
  const windows = choice("Look back", Object.keys(WINDOWS), chosen, (label) => {
    chosen = label;
    refresh();
  });
  return section("Timeline", windows, body, caption, notice);
}
