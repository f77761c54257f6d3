import { el, failure, fill } from "../shell/dom.js";
import { t } from "../shell/language.js";
import { loading } from "../shell/states.js";
import { button } from "./words.js";

/** @import { Child } from "../shell/dom.js" */

/**
 * Makes one step of a dialog. It shows that its work is under way, and why that failed.
 * @param {{ label: string, danger?: boolean, work: () => Promise<unknown> | void, leave: () => void, leaveLabel?: string }} options
 * @param {Child[]} children
 */
export function step({ label, danger, work, leave, leaveLabel = t("Cancel", "取消") }, ...children) {
  const status = el("div");
  const submit = el("button", { className: danger ? "danger" : "primary" }, label);
  const controls = el("fieldset", { className: "stack" }, ...children, status, el("div", { className: "actions" }, button(leaveLabel, leave), submit));
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    controls.disabled = true;
    fill(status, loading(t("Working…", "正在处理…")));
    const failed = await Promise.resolve(work()).then(() => undefined, failure);
    fill(status, failed);
    controls.disabled = false;
    if (failed) submit.focus();
  }
  return el("form", { onsubmit }, controls);
}

/**
 * Its form cannot be sent until it is ticked.
 * @param {string} text
 */
export const consent = (text) => el("label", { className: "choice" }, el("input", { type: "checkbox", required: true, className: "consent" }), text);

/**
 * Its form cannot be sent until it holds some text.
 * @param {string} text
 */
export function retyped(text) {
  const input = el("input", { id: "retyped", autocomplete: "off", spellcheck: false });
  const judge = () => input.setCustomValidity(input.value.trim() === text ? "" : t(`Type ${text}`, `请输入 ${text}`));
  input.oninput = judge;
  judge();
  return el("label", { className: "field" }, el("span", {}, t(`To confirm, type the id ${text}`, `请输入 ID ${text} 以确认`)), input);
}
