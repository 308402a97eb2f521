// Asking again and again, at a pace that the daemon and the network can afford.

/** The pause is at least this many times as long as the asking took, up to `LONGEST_PAUSE`. */
const THRIFT = 5;
const LONGEST_PAUSE = 10_000;

/**
 * Runs `look` now and then every `interval` milliseconds, one at a time, until `signal` ends it.
 * A failure is passed over: the fleet's own poll is the one that tells of a lost daemon.
 * @param {number} interval
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} look
 * @param {{whileHidden?: boolean}} options
 * @returns {() => void} Ends the present pause, or skips the next.
 */
export function poll(interval, signal, look, { whileHidden = false } = {}) {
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
      if (whileHidden || !document.hidden) await look().catch(() => {});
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
