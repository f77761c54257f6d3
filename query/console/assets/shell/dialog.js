import { el } from "./dom.js";
import { iconButton } from "./icons.js";
import { t } from "./language.js";

/**
 * Opens a modal dialog, which Escape closes. Its signal is aborted when it closes.
 * @param {string} title
 * @param {AbortSignal} closed The screen's.
 */
export function openDialog(title, closed) {
  const closing = new AbortController();
  const body = el("div", { className: "stack" });
  /** @type {() => void} */
  const close = () => dialog.close();
  const dialog = el("dialog", { ariaLabel: title }, el("header", {}, el("h2", {}, title), iconButton("close", t("Close", "关闭"), close)), body);
  dialog.onclose = () => {
    closing.abort();
    dialog.remove();
  };
  closed.addEventListener("abort", close, { signal: closing.signal });
  document.body.append(dialog);
  dialog.showModal();
  return { body, close, signal: closing.signal };
}

/** Holds what outlasts a screen, such as an export under way. */
export const toasts = el("div", { id: "toasts" });

/**
 * Shows something in a corner, on every screen, until it is removed.
 * @param {import("./dom.js").Child[]} children
 */
export const toast = (...children) => toasts.appendChild(el("div", { className: "toast card", role: "status" }, ...children));
