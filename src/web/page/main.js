// Signing in and out: the page shows either the board or a form that asks for the token.

import { get, Refusal } from "./api.js";
import { Board } from "./board.js";
import { byId, fill, h } from "./dom.js";
import {
  currentToken,
  keepLink,
  keepToken,
  signOut,
  TOKEN,
  takeTokenFromAddress,
  tokenIn,
} from "./session.js";

const WRONG = "That token is not this daemon’s.";

/** Ends all that the board does. */
let life = new AbortController();

function showBoard() {
  life.abort();
  life = new AbortController();
  document.body.classList.add("signed-in");
  fill(
    byId("app"),
    new Board(life.signal, () => showForm("The daemon no longer takes this device’s token.")).element,
  );
}

function showForm(problem = "") {
  life.abort();
  document.body.classList.remove("signed-in");
  document.title = "sheepdog";
  byId("lost").hidden = true;
  const field = h("input", { type: "password", "aria-label": "Address or token", required: "" });
  const form = h(
    "form",
    { class: "sign-in card" },
    h("h1", {}, "Sign in"),
    h(
      "p",
      {},
      "Run ",
      h("code", {}, "sheepdog web"),
      " where your agents are, and open or paste what it prints.",
    ),
    h("div", { class: "buttons" }, field, h("button", { class: "primary" }, "Sign in")),
    h("p", { class: "notice refused", role: "alert" }, problem),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const problem = await signIn(tokenIn(field.value));
    if (problem) showForm(problem);
    else showBoard();
  });
  fill(byId("app"), h("main", {}, form));
  field.focus();
}

/**
 * A token is kept only once it has worked, so that an old link signs nobody out.
 * @param {string} token
 * @returns {Promise<string>} The problem, if there is one.
 */
async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return WRONG;
  try {
    await get("slots", token);
    keepToken(token);
    return "";
  } catch (error) {
    if (!(error instanceof Refusal)) return "The daemon does not answer.";
    return error.status === 401 ? WRONG : error.message;
  }
}

async function begin() {
  const token = takeTokenFromAddress();
  const problem = token === null ? "" : await signIn(token);
  if (currentToken()) showBoard();
  else {
    keepLink();
    showForm(problem);
  }
}

byId("sign-out").addEventListener("click", () => {
  signOut();
  showForm();
});
addEventListener("hashchange", () => location.hash.startsWith("#token=") && begin());
// Another tab has signed in or out.
addEventListener("storage", ({ key }) => (key === TOKEN || key === null) && begin());
void begin();
