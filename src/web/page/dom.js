// Building elements. A string only ever becomes a text node or an attribute, never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Child} label
 * @param {() => unknown} onClick
 * @param {Record<string, string>} attributes
 */
export function button(label, onClick, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * A row of buttons of which one is pressed.
 * @param {string} name
 * @param {string[]} labels
 * @param {string} first
 * @param {(label: string) => void} onChoice
 */
export function choice(name, labels, first, onChoice) {
  /** @param {string} chosen */
  const choose = (chosen) => {
    for (const each of buttons) each.ariaPressed = String(each.textContent === chosen);
    onChoice(chosen);
  };
  const buttons = labels.map((it) => button(it, () => choose(it), { "aria-pressed": String(it === first) }));
  return h("div", { class: "choice", role: "group", "aria-label": name }, ...buttons);
}

/**
 * @param {string} title
 * @param {Child} tools What stands beside the title.
 * @param {Child[]} children
 */
export function section(title, tools, ...children) {
  return h("section", { "aria-label": title }, h("header", {}, h("h2", {}, title), tools), ...children);
}

/**
 * Leaves equal text alone, so that a selection in it lasts.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Draws only what differs from the last time, so that focus and selections last.
 * @template T
 * @param {(value: T) => void} draw
 * @returns {(value: T) => void}
 */
export function onChange(draw) {
  let last = "";
  return (value) => {
    const now = JSON.stringify(value);
    if (now !== last) draw(value);
    last = now;
  };
}

/**
 * Makes these the children, leaving alone those that are in place.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Keeps one element for each key, for as long as the key is listed.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => unknown} keyOf
 * @param {(item: T) => Element} make
 * @returns {(items: T[]) => void}
 */
export function keyed(parent, keyOf, make) {
  /** @type {Map<unknown, Element>} */
  let made = new Map();
  return (items) => {
    made = new Map(items.map((item) => [keyOf(item), made.get(keyOf(item)) ?? make(item)]));
    arrange(parent, [...made.values()]);
  };
}
