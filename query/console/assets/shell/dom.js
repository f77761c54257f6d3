/** @typedef {Node | string | false | undefined} Child A string is always text. False and undefined are left out. */

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child !== undefined);

/**
 * Makes an element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Element[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Replaces an element's children unless they look the same, so that selected
 * text outlasts a refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const next = /** @type {Element} */ (parent.cloneNode());
  next.append(...present(children));
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) => el("section", { className: "card" }, el("h2", {}, title), ...children);

/**
 * At phone width each row becomes a block, with the headings beside its cells.
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = el("tr", {}, ...headings.map((heading) => el("th", { scope: "col" }, heading)));
  const body = rows.map((row) => el("tr", {}, ...row.map((content, i) => cell(headings[i], content))));
  return el("table", {}, el("thead", {}, head), el("tbody", {}, ...body));
}

/**
 * @param {string} heading
 * @param {Child} content
 */
function cell(heading, content) {
  const made = el("td", {}, content);
  made.dataset.heading = heading;
  return made;
}

/**
 * Makes one row of a dl.
 * @param {string} name
 * @param {Child} value
 */
export const fact = (name, value) => el("div", {}, el("dt", {}, name), el("dd", {}, value));

/**
 * @param {string} name
 * @param {Child[]} controls
 */
export const field = (name, ...controls) => el("label", { className: "field" }, el("span", {}, name), ...controls);

/**
 * @param {string} id
 * @param {Record<string, string>} choices Each value with its text.
 * @param {string | null} [chosen]
 */
export const select = (id, choices, chosen) =>
  el("select", { id }, ...Object.entries(choices).map(([value, text]) => el("option", { value, selected: value === chosen }, text)));

/**
 * Sets a user's text apart, so that its direction cannot turn what stands around it.
 * @param {Child[]} children
 */
export const isolated = (...children) => el("bdi", {}, ...children);

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => el("span", { className: `badge ${tone}` }, text);

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const notice = (tone, text) => el("p", { className: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, text);

/** @param {unknown} error */
export const failure = (error) => notice("bad", error instanceof Error ? error.message : String(error));

/** @param {string} text */
export const empty = (text) => el("p", { className: "empty" }, text);
