// Loading, empty and failed, shown the same way everywhere.
import { el, failure } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./language.js";

/** @import { Child } from "./dom.js" */

export const loading = (text = t("Loading…", "正在加载…")) => el("p", { className: "loading", role: "status" }, text);

/**
 * Fills the room of something that has nothing to show, and says why.
 * @param {import("./icons.js").IconName} name
 * @param {string} title
 * @param {Child[]} advice
 */
export const blank = (name, title, ...advice) => el("div", { className: "blank" }, icon(name), el("h2", {}, title), el("p", {}, ...advice));

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failed(error, retry) {
  const shown = failure(error);
  shown.append(el("button", { type: "button", className: "retry", onclick: retry }, t("Try again", "重试")));
  return shown;
}

/**
 * Puts in a slot what some work gives, and until then that it is loading, or why it failed.
 * @param {HTMLElement} slot
 * @param {AbortSignal} signal
 * @param {() => Promise<Child[]>} work
 */
export async function load(slot, signal, work) {
  slot.replaceChildren(loading());
  const children = await work().catch((error) => [failed(error, () => load(slot, signal, work))]);
  if (!signal.aborted) slot.replaceChildren(...el("div", {}, ...children).childNodes);
}

/**
 * Returns the foot of a list, which asks for page after page. A failure keeps the place.
 * @param {AbortSignal} signal
 * @param {(cursor: string | undefined) => Promise<string | undefined>} addPage Shows a page, and returns the cursor of the next.
 */
export function pager(signal, addPage) {
  const foot = el("div", { className: "pager", tabIndex: -1 });
  /** @param {string} [cursor] */
  function fetchPage(cursor) {
    // The button is about to go, and would take the keyboard's place with it.
    if (foot.contains(document.activeElement)) foot.focus({ preventScroll: true });
    load(foot, signal, async () => {
      const next = await addPage(cursor);
      return [next !== undefined && el("button", { type: "button", className: "more", onclick: () => fetchPage(next) }, t("Show more", "显示更多"))];
    });
  }
  fetchPage();
  return foot;
}

/**
 * Returns a signal for each of a series of tasks, and aborts the one before.
 * @param {AbortSignal} closed
 */
export function latestOnly(closed) {
  let latest = new AbortController();
  return () => {
    latest.abort();
    latest = new AbortController();
    return AbortSignal.any([closed, latest.signal]);
  };
}
