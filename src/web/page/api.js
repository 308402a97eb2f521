// Requests to the daemon. Addresses are relative, so that a proxy may put the page under a path.

import { setClock } from "./format.js";
import { currentToken } from "./session.js";

/** A frozen daemon accepts a connection and never answers. */
const PATIENCE = 10_000;

/** The daemon answered, and the answer was no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @param {string | null} token
 */
async function request(path, options, token) {
  const headers = { Authorization: `Bearer ${token}`, ...options.headers };
  const response = await fetch(`api/v1/${path}`, { ...options, headers });
  setClock(response.headers.get("Date"));
  if (response.ok || response.status === 304) return response;
  // Anything else is a proxy's own page, which stands for a daemon that it cannot reach.
  const { error } = await response.json();
  throw new Refusal(response.status, error.message);
}

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export async function get(path, token = currentToken()) {
  return (await request(path, { signal: AbortSignal.timeout(PATIENCE) }, token)).json();
}

/**
 * Asks for the same thing again and again, and gets `null` while it has not changed.
 * @template T
 * @param {string} path
 * @returns {() => Promise<T | null>}
 */
export function changes(path) {
  let tag = '""';
  return async () => {
    const options = { signal: AbortSignal.timeout(PATIENCE), headers: { "If-None-Match": tag } };
    const response = await request(path, options, currentToken());
    if (response.status === 304) return null;
    const answer = await response.json();
    tag = response.headers.get("ETag") ?? '""';
    return answer;
  };
}

/**
 * It is never repeated, and has no time limit: a stop lasts as long as the agent takes.
 * @param {string} path
 */
export async function order(path, body = {}) {
  try {
    await request(path, { method: "POST", body: JSON.stringify(body) }, currentToken());
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Error("The daemon did not answer, so this may or may not have been done.");
  }
}
