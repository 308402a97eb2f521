// The token: taken from the address, and kept on this device until it signs out.

const KEY = "sheepdog.token";

/** For a browser that is set to store nothing. @type {string | null} */
let unstored = null;

export function currentToken() {
  try {
    return localStorage.getItem(KEY) ?? unstored;
  } catch {
    return unstored;
  }
}

/** @param {string | null} token */
export function keepToken(token) {
  try {
    if (token) localStorage.setItem(KEY, token);
    else localStorage.removeItem(KEY);
  } catch {
    unstored = token;
  }
}

/** @param {string} text A token, or the whole address that `sheepdog web` printed. */
export function tokenIn(text) {
  return text.trim().split("#token=").pop() ?? "";
}

/** Takes the token out of the address bar, and out of the way back to it. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return null;
  const token = tokenIn(location.hash);
  history.replaceState(null, "", "#/");
  return token;
}
