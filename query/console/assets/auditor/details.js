// Who got a message, and who was in its group.
import { addressOf } from "../shell/address.js";
import { call } from "../shell/api.js";
import { avatar } from "../shell/avatar.js";
import { openDialog } from "../shell/dialog.js";
import { el, empty, fact, isolated } from "../shell/dom.js";
import { dateTime, t } from "../shell/language.js";
import { pager } from "../shell/states.js";
import { history } from "./history.js";

/** @import { Called, Message } from "./types.js" */
/** @typedef {Called & { basis: string, alias?: string, role?: string, joined?: string }} Person */

/**
 * @param {Message} message
 * @param {AbortSignal} closed
 */
export function showDetails(message, closed) {
  const { body, close, signal } = openDialog(t("Message details", "消息详情"), closed);
  const { midStr: mid, convTarget: group, messageDt: at } = message;
  addEventListener("hashchange", close, { signal });
  body.append(
    el("div", { className: "bubble" }, history(message, signal)),
    el("dl", {},
      fact(t("From", "发送者"), isolated(message.from)), fact(t("In", "会话"), isolated(message.where)),
      fact(t("Sent", "发送时间"), dateTime(at)), fact(t("Message id", "消息 ID"), el("code", {}, mid))),
    people("recipients", t("Recipients", "接收者"), { mid }, signal));
  if (message.convType === 1 && group) body.append(people("members", t("Members at that time", "当时的群成员"), { group, at }, signal));
}

/**
 * @param {"recipients" | "members"} route
 * @param {string} title
 * @param {object} body
 * @param {AbortSignal} signal
 */
function people(route, title, body, signal) {
  const list = el("div", { className: "people" });
  return el("section", { id: route }, el("h3", {}, title), list, pager(signal, async (cursor) => {
    /** @type {{ people: Person[], next?: string }} */
    const page = await call(`/api/audit/${route}`, { body: { ...body, cursor }, signal });
    list.append(...page.people.map(person));
    if (!page.next && !list.hasChildNodes()) list.replaceWith(empty(t("The archive knows of nobody.", "归档中没有相关记录。")));
    return page.next;
  }));
}

/** @param {Person} who */
function person(who) {
  /** @type {Record<string, string>} */
  const roles = { owner: t("owner", "群主"), manager: t("manager", "管理员"), muted: t("muted", "被禁言") };
  const details = [who.name && who.ref, who.alias, roles[who.role ?? ""], who.basis === "inferred" && t("inferred from notices", "依据群通知推断")];
  return el("a", { className: "row", href: addressOf("chats", { user: who.ref }), title: who.joined ? t("Joined ", "入群于 ") + dateTime(who.joined) : "" },
    avatar(who), el("div", {}, el("b", {}, isolated(who.name || who.ref)), el("small", {}, details.filter(Boolean).join(" · "))));
}
