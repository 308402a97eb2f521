// Times, sizes and words, as people read them.

import { h, setText } from "./dom.js";

/** How far the daemon's clock is ahead of this device's, in milliseconds. */
let skew = 0;

/** @param {string | null} date A `Date` header, which is too coarse to show a small difference. */
export function setClock(date) {
  const ahead = Date.parse(date ?? "") - Date.now();
  skew = Math.abs(ahead) > 5000 ? ahead : 0;
}

/** @param {number} seconds */
export function length(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const [minutes, hours] = [Math.floor(whole / 60), Math.floor(whole / 3600)];
  if (whole < 60) return `${whole}s`;
  if (minutes < 60) return `${minutes}m`;
  if (hours < 24) return `${hours}h ${minutes % 60}m`;
  return `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** @param {string} time */
export function age(time) {
  return length((Date.now() + skew - Date.parse(time)) / 1000);
}

const TODAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const OTHER_DAY = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});

/** @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TODAY : OTHER_DAY).format(date);
}

/** @param {string} time */
export function stamp(time) {
  return h("time", { datetime: time }, clock(time));
}

/** A time that was today's needs its date once midnight has passed. */
export function redrawStamps() {
  for (const each of document.querySelectorAll("time")) setText(each, clock(each.dateTime));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {Usage[]} usages */
export function spending(...usages) {
  const sum = (/** @type {(usage: Usage) => number} */ of) => usages.reduce((all, it) => all + of(it), 0);
  const tokens = sum((it) => it.input_tokens + it.output_tokens + it.cache_write_tokens);
  const [cost, unpriced] = [sum((it) => it.cost ?? 0), usages.filter((it) => it.cost === null).length];
  const dollars = cost > 0 && cost < 0.005 ? "under $0.01" : `$${cost.toFixed(2)}`;
  const priced = unpriced > 0 ? `${dollars} and some of unknown cost` : dollars;
  return `${COMPACT.format(tokens)} tokens, ${unpriced === usages.length ? "cost unknown" : priced}`;
}

/**
 * Writes out each character that could hide or reorder the rest.
 * @param {string} text
 */
export function revealed(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`,
  );
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 2 ** 30 ? `${Math.ceil(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

/** @param {string} word Such as `needs_you` or `run.started`. */
export function words(word) {
  return word.replaceAll(/[._]/g, " ");
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {Question} question */
export function summary({ request, text, complete }) {
  return `${complete ? "" : "(incomplete) "}${request ?? text}`;
}
