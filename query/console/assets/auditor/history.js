// The versions of a message, in the order in which they were written.
import { call } from "../shell/api.js";
import { el } from "../shell/dom.js";
import { dateTime, locale, t } from "../shell/language.js";
import { pager } from "../shell/states.js";
import { content, isWithdrawal } from "./content.js";
import { nameIn } from "./names.js";

/** @import { Message, Version } from "./types.js" */

/** @param {Message} message */
export const countVersions = (message) => 1 + message.earlier.length + (message.earlierOmitted ?? 0);

/**
 * Draws all that a message has said.
 * @param {Message} message
 * @param {AbortSignal} signal
 */
export function history(message, signal) {
  const count = countVersions(message);
  if (count === 1 && !message.editedAt && !isWithdrawal(message)) return content(message, message);
  const whole = !message.earlierOmitted;
  const steps = el("ol", { className: "steps" }, ...[...message.earlier, message].map((version, i) => step(message, version, whole ? i : undefined)));
  const unfold = el("button", { className: "versions", onclick: showAll }, t(`Show all ${count} versions`, `查看全部 ${count} 个版本`));
  function showAll() {
    steps.replaceChildren();
    const foot = pager(signal, async (cursor) => {
      /** @type {{ versions: Version[], next?: string }} */
      const page = await call("/api/audit/versions", { body: { mid: message.midStr, cursor, language: locale() }, signal });
      for (const version of page.versions) steps.append(step(message, version, steps.childElementCount));
      return page.next;
    });
    unfold.replaceWith(foot);
    foot.focus({ preventScroll: true });
  }
  return el("div", { className: "parts" }, steps, !whole && unfold);
}

/**
 * @param {Message} message
 * @param {Version} version
 * @param {number | undefined} index Undefined where versions are left out.
 */
function step(message, version, index) {
  const withdrawn = isWithdrawal(version);
  // A recall's copy of the original is of use only where the archive never saw that itself.
  const shown = !withdrawn || !!version.parts?.text || !!version.parts?.original && message.earlier.length === 0;
  return el("li", { className: withdrawn ? "withdrawn" : "" },
    withdrawn && shown && content(message, version),
    el("small", {}, el("bdi", {}, caption(message, version, index)), version.editedAt && ` · ${dateTime(version.editedAt)}`),
    !withdrawn && content(message, version));
}

/**
 * @param {Message} message
 * @param {Version} version
 * @param {number | undefined} index
 */
function caption(message, version, index) {
  if (version.beforeFilter) return t("As sent, before the word filter", "敏感词过滤前的原文");
  if (isWithdrawal(version)) {
    const who = nameIn(message, version.parts?.actor || message.senderId);
    return version.kind === "recall" ? t(`Recalled by ${who}`, `${who} 撤回`) : t(`Deleted by ${who}`, `${who} 删除`);
  }
  if (index === undefined) return version === message ? t("Current version", "当前版本") : t("Earlier version", "较早版本");
  const numbered = t(`Version ${index + 1}`, `第 ${index + 1} 版`);
  return version.editedAt ? numbered + t(", edited", "，已编辑") : numbered;
}
