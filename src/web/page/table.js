// A section that keeps one of the API's lists on show as a table.

import { get } from "./api.js";
import { fill, h, onChange, section } from "./dom.js";
import { failureNotice, poll } from "./poll.js";

/**
 * @template T
 * @typedef {object} Listing
 * @property {string} title
 * @property {string} path
 * @property {number} interval
 * @property {Record<string, (item: T) => string>} columns
 * @property {string} [empty] What to say of an empty list. Without it, the section is hidden.
 */

/**
 * @template T
 * @param {Listing<T>} listing
 * @param {AbortSignal} signal
 */
export function table({ title, path, interval, columns, empty }, signal) {
  const body = h("div", { class: "card table", "data-empty": empty ?? "" });
  const element = section(title, null, body);
  const headings = Object.keys(columns);
  const head = h("thead", {}, h("tr", {}, ...headings.map((heading) => h("th", {}, heading))));
  /** @param {string[]} cells */
  const row = (cells) =>
    h("tr", {}, ...cells.map((cell, at) => h("td", { "data-heading": headings[at] ?? "" }, cell)));
  /** @type {(rows: string[][]) => void} */
  const draw = onChange((rows) => {
    element.hidden = rows.length === 0 && !empty;
    fill(body, rows.length > 0 && h("table", {}, head, h("tbody", {}, ...rows.map(row))));
  });
  element.hidden = true;
  const notice = failureNotice();
  const look = async () => {
    /** @type {T[]} */
    const items = await get(path);
    draw(items.map((item) => Object.values(columns).map((cell) => cell(item))));
  };
  poll(interval, signal, look, { notice });
  return h("div", {}, element, notice);
}
