import { call } from "../shell/api.js";
import { badge, el, failure } from "../shell/dom.js";
import { dateTime, locale, t } from "../shell/language.js";

/**
 * @typedef {object} Version
 * @property {string} text
 * @property {boolean} [beforeFilter]
 * @property {{ start: number, end: number }[]} [textMatches]
 */

/**
 * @typedef {Version & {
 *   midStr: string, messageDt: string, senderId: string, where: string, marks: string[], convType: number, convTarget: string,
 *   earlier: Version[], earlierOmitted?: number, recalled: boolean, hidden: boolean, flags?: string[],
 * }} Message
 */

/** The kinds of conversation, in the order of their convType. */
export const kinds = () => ({
  chat: t("Chat", "单聊"),
  group: t("Group", "群组"),
  chatroom: t("Chatroom", "聊天室"),
  channel: t("Channel", "频道"),
});

/**
 * Shows a message that can unfold its neighbours.
 * @param {Message} message
 * @param {AbortSignal} signal
 */
export function hit(message, signal) {
  const neighbours = el("div", { className: "neighbours" });
  const { convType, convTarget, midStr: mid } = message;
  async function toggle() {
    if (neighbours.hasChildNodes()) return neighbours.replaceChildren();
    try {
      /** @type {{ messages: Message[] }} */
      const around = await call("/api/audit/context", { body: { convType, convTarget, mid, language: locale() }, signal });
      neighbours.replaceChildren(...around.messages.map((m) => Object.assign(article(m, signal), m.midStr === mid && { ariaCurrent: "true" })));
    } catch (error) {
      neighbours.replaceChildren(failure(error));
    }
  }
  const shown = article(message, signal, convTarget !== "" && el("button", { className: "context", onclick: toggle }, t("Context", "上下文")));
  shown.append(neighbours);
  return shown;
}

/**
 * @param {Message} message
 * @param {AbortSignal} signal
 * @param {import("../shell/dom.js").Child} [action]
 */
function article(message, signal, action) {
  const tone = message.flags ? "bad" : message.recalled || message.hidden ? "warn" : "plain";
  return el("article", { className: "message" },
    el("div", { className: "about" },
      el("b", {}, message.senderId),
      el("span", { className: "muted" }, message.where),
      el("span", { className: "muted", title: message.midStr }, dateTime(message.messageDt)),
      ...message.marks.map((mark) => badge(tone, mark)),
      action),
    content(message),
    ...message.earlier.map((version) => labelled(version.beforeFilter ? t("Before the word filter", "敏感词过滤前") : t("Earlier", "较早版本"), version)),
    message.earlierOmitted !== undefined && allVersions(message.midStr, 1 + message.earlier.length + message.earlierOmitted, signal));
}

/**
 * @param {string} label
 * @param {Version} version
 */
function labelled(label, version) {
  return el("div", { className: "earlier" }, el("span", { className: "muted" }, label), content(version));
}

/**
 * Unfolds the versions of a message that has too many to come with it, a page for each click.
 * @param {string} mid
 * @param {number} count
 * @param {AbortSignal} signal
 */
function allVersions(mid, count, signal) {
  const shown = el("div", {});
  const trouble = el("div", {});
  const more = el("button", { className: "versions", onclick: unfold }, t(`Show all ${count} versions`, `查看全部 ${count} 个版本`));
  /** @type {string | undefined} */
  let cursor;
  async function unfold() {
    more.disabled = true;
    trouble.replaceChildren();
    try {
      /** @type {{ versions: Version[], next?: string }} */
      const page = await call("/api/audit/versions", { body: { mid, cursor, language: locale() }, signal });
      for (const version of page.versions) {
        const number = shown.childElementCount + 1;
        shown.append(labelled(t(`Version ${number}`, `第 ${number} 版`), version));
      }
      cursor = page.next;
      more.textContent = t("More versions", "更多版本");
      if (cursor === undefined) more.remove();
    } catch (error) {
      trouble.append(failure(error));
    }
    more.disabled = false;
  }
  return el("div", {}, shown, trouble, more);
}

/** @param {Version} version */
function content({ text, textMatches: spans = [] }) {
  const parts = spans.flatMap(({ start, end }, i) => [text.slice(spans[i - 1]?.end ?? 0, start), el("mark", {}, text.slice(start, end))]);
  return el("p", { className: "wrap" }, ...parts, text.slice(spans.at(-1)?.end ?? 0));
}
