// Asking again and again, at a pace that the daemon and the network can afford.

import { Refusal } from "./api.js";
import { h, setText } from "./dom.js";

export const failureNotice = () => h("p", { class: "notice refused" });

/** The pause is at least this many times as long as the asking took, up to `LONGEST_PAUSE`. */
const THRIFT = 5;
const LONGEST_PAUSE = 10_000;

/**
 * Runs `look` now and then every `interval` milliseconds, one at a time, until `signal` ends it.
 * A failure is told in `notice`, until a look works again.
 * @param {number} interval
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} look
 * @param {{whileHidden?: boolean, notice?: HTMLElement}} options
 * @returns {() => void} Ends the present pause, or skips the next.
 */
export function poll(interval, signal, look, { whileHidden = false, notice } = {}) {
  let isWanted = false;
  let endPause = () => {};
  const wake = () => {
    isWanted = true;
    endPause();
  };
  document.addEventListener("visibilitychange", wake, { signal });

  const run = async () => {
    while (!signal.aborted) {
      const began = performance.now();
      isWanted = false;
      if (whileHidden || !document.hidden) {
        const why = (/** @type {unknown} */ error) =>
          `This could not be loaded: ${error instanceof Refusal ? error.message : "the daemon does not answer"}.`;
        const failure = await look().then(() => "", why);
        if (notice) setText(notice, failure);
      }
      const earned = Math.min(THRIFT * (performance.now() - began), LONGEST_PAUSE);
      if (isWanted) continue;
      await new Promise((resolve) => {
        endPause = () => resolve(null);
        setTimeout(resolve, Math.max(interval, document.hidden ? LONGEST_PAUSE : earned));
      });
    }
  };
  void run();
  return wake;
}
