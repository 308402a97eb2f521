// What this device keeps until it signs out: the token, unsent prompts, and the link that was opened.

/** Two daemons may be served under two paths of one host, which share the storage. */
export const TOKEN = `sheepdog.token${location.pathname.slice(0, -1)}`;
const OTHER = `sheepdog:${location.pathname}:`;

/** For a browser that is set to store nothing. @type {Map<string, string | null>} */
const unstored = new Map();

/** @param {string} key */
function read(key) {
  try {
    return localStorage.getItem(key) ?? unstored.get(key) ?? null;
  } catch {
    return unstored.get(key) ?? null;
  }
}

/**
 * @param {string} key
 * @param {string | null} value
 */
function write(key, value) {
  try {
    if (value) localStorage.setItem(key, value);
    else localStorage.removeItem(key);
    unstored.delete(key);
  } catch {
    unstored.set(key, value);
  }
}

export const currentToken = () => read(TOKEN);

/** @param {string} token */
export const keepToken = (token) => write(TOKEN, token);

/** @returns {Record<string, string>} */
const drafts = () => JSON.parse(read(`${OTHER}drafts`) ?? "{}");

/** @param {string} name */
export const draftOf = (name) => drafts()[`/${name}`] ?? "";

/**
 * @param {string} name
 * @param {string} text
 */
export function keepDraft(name, text) {
  write(`${OTHER}drafts`, JSON.stringify({ ...drafts(), [`/${name}`]: text || undefined }));
}

export function signOut() {
  for (const key of [TOKEN, `${OTHER}drafts`, `${OTHER}wanted`]) write(key, null);
}

/** The address with the token leads to the first page, so the one that was opened is kept meanwhile. */
export const keepLink = () => write(`${OTHER}wanted`, location.hash);

/** @param {string} text A token, or the whole address that `sheepdog web` printed. */
export function tokenIn(text) {
  return text.trim().split("#token=").pop() ?? "";
}

/** Takes the token out of the address bar, and out of the way back to it. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return null;
  const token = tokenIn(location.hash);
  history.replaceState(null, "", (!currentToken() && read(`${OTHER}wanted`)) || "#/");
  return token;
}
