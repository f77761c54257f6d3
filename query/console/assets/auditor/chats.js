import { addressOf, go } from "../shell/address.js";
import { call } from "../shell/api.js";
import { avatar } from "../shell/avatar.js";
import { el, empty, field, isolated, notice } from "../shell/dom.js";
import { clock, locale, t } from "../shell/language.js";
import { picker, unnamed } from "../shell/picker.js";
import { blank, latestOnly, pager } from "../shell/states.js";
import { besidePane } from "./conversation.js";
import { exportButton } from "./export.js";
import { conversationKinds, keyOf } from "./names.js";

/** @import { Party } from "../shell/picker.js" */
/** @typedef {{ convType: number, convTarget: string, with: import("./types.js").Called, last: import("./types.js").Message }} Conversation */

/** @type {import("../screens.js").Screen} */
export const chats = {
  id: "chats",
  title: () => t("Chats", "会话"),
  icon: "chat",
  role: "auditor",
  open(root, closed, first) {
    const who = picker({ id: "who", kinds: ["user", "group", "channel", "chatroom"], signal: closed, onpick });
    const list = el("div", { id: "conversations" });
    const side = el("section", { className: "list narrow" }, field(t("Person or group", "用户或群组"), who.element), list);
    const idle = blank("chat", t("Read a conversation", "查看会话"),
      t("Pick a person to see their conversations, or a group to open it. Each read is written to the audit log.", "选择一位用户以查看其会话，或选择一个群组直接打开。每次查看都会记入审计日志。"));
    const [showPane, nextSignal] = [besidePane(root, side, closed, idle), latestOnly(closed)];
    const markOpen = () => list.querySelectorAll("a").forEach((link) => (link.ariaCurrent = link.dataset.key === open ? "true" : null));
    /** @type {string | null | undefined} */
    let user;
    /** @type {string | null} */
    let open = null;

    /** @param {URLSearchParams} params */
    function follow(params) {
      open = params.get("conv");
      if (user !== params.get("user")) {
        user = params.get("user");
        const signal = nextSignal();
        who.set(user ? unnamed("user", user) : undefined);
        list.replaceChildren(...(user ? conversations(user, signal, who.set, markOpen) : []));
      }
      markOpen();
      showPane(params);
    }
    follow(first);
    if (!user && !open) who.input.focus();
    return follow;
  },
};

/** @param {Party} party */
function onpick({ kind, id, ref }) {
  go(addressOf("chats", kind === "user" ? { user: ref } : { conv: keyOf({ convType: conversationKinds.indexOf(kind), convTarget: id }) }));
}

/**
 * @param {string} user
 * @param {AbortSignal} signal
 * @param {(party: Party) => void} named Hears who the user is.
 * @param {() => void} grown
 */
function conversations(user, signal, named, grown) {
  const rows = el("div", {});
  const foot = pager(signal, async (cursor) => {
    /** @type {{ user: Party, conversations: Conversation[], notes: string[], next?: string }} */
    const page = await call("/api/audit/conversations", { body: { user, cursor, language: locale() }, signal });
    if (!cursor) {
      named(page.user);
      const about = [t(`All that ${page.user.name || user} sent or received`, `${page.user.name || user} 发送和接收的全部消息`)];
      rows.append(el("div", { className: "summary" }, el("span", { className: "muted" }, t("Conversations", "全部会话")), exportButton(() => ({ query: { user }, about }), signal)),
        ...page.notes.map((note) => notice("plain", note)));
    }
    rows.append(...page.conversations.map((conversation) => row(user, conversation)));
    if (!page.next && !rows.querySelector("a")) rows.replaceChildren(empty(t("The archive has no conversation of this person.", "归档中没有此用户的会话。")));
    grown();
    return page.next;
  });
  return [rows, foot];
}

/**
 * @param {string} user
 * @param {Conversation} conversation
 */
function row(user, conversation) {
  const { with: other, last, convType } = conversation;
  const link = el("a", { className: "row", href: addressOf("chats", { user, conv: keyOf(conversation) }) },
    avatar({ ...other, kind: convType === 0 ? "user" : "group" }),
    el("div", {},
      el("div", { className: "line" }, el("b", {}, isolated(other.name || other.id)), el("small", {}, clock(Date.parse(last.messageDt)))),
      el("small", {}, convType !== 0 && isolated(last.senderName || last.senderId), convType !== 0 && t(": ", "："), isolated(last.text))));
  link.dataset.key = keyOf(conversation);
  return link;
}
