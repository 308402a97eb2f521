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
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`api/v1/${path}`, { ...options, headers });
  setClock(response.headers.get("Date"));
  if (response.ok) return response.json();
  // Anything else is a proxy's own page, which stands for a daemon that it cannot reach.
  const { error } = await response.json();
  throw new Refusal(response.status, error.message);
}

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export function get(path, token = currentToken()) {
  return request(path, { signal: AbortSignal.timeout(PATIENCE) }, token);
}

/**
 * It is never repeated, and has no time limit: a stop lasts as long as the agent takes.
 * @param {string} name
 * @param {string} verb
 * @returns {Promise<Agent>}
 */
export async function order(name, verb, body = {}) {
  try {
    return await request(
      `agents/${name}/${verb}`,
      { method: "POST", body: JSON.stringify(body) },
      currentToken(),
    );
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Error("The daemon did not answer, so this may or may not have been done.");
  }
}
