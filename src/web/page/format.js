// Times, sizes and words, as people read them.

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
