// A view's address is #screen?name=value. A browser sends nothing after the # to any server.

/** @typedef {Record<string, string | undefined>} Values An empty or undefined value is left out. */

export function current() {
  const [id, ...query] = location.hash.slice(1).split("?");
  return { id, params: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string} screen
 * @param {Values} [values]
 */
export function addressOf(screen, values = {}) {
  const query = String(new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : []))));
  return `#${screen}${query && "?"}${query}`;
}

/**
 * Gives the present address with some values changed.
 * @param {Values} values
 */
export const changed = (values) => addressOf(current().id, { ...Object.fromEntries(current().params), ...values });

/** @param {string} address */
export const go = (address) => location.assign(address);

/**
 * Notes values that the screen already shows, with no step for Back.
 * @param {Values} values
 */
export const amend = (values) => history.replaceState(null, "", changed(values));
