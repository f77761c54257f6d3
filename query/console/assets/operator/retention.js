import { call } from "../shell/api.js";
import { el, empty, field, isolated, select, table } from "../shell/dom.js";
import { t } from "../shell/language.js";
import { picker } from "../shell/picker.js";
import { load } from "../shell/states.js";
import { decide } from "./decide.js";
import { periodOf, requestFor, subjectOf } from "./decisions.js";
import { about, button, heading, minute } from "./words.js";

/** @import { PartyKind } from "../shell/picker.js" */
/** @import { Proposal } from "./decide.js" */
/** @import { Decision } from "./decisions.js" */

/** @type {PartyKind[]} */
const conversations = ["group", "channel", "chatroom", "chat"];

/** @type {import("../screens.js").Screen} */
export const retention = {
  id: "retention",
  title: () => t("Retention", "保留与保全"),
  icon: "lock",
  role: "operator",
  open(root, closed) {
    root.append(el("div", { className: "stack" },
      section("periods", closed, {
        title: t("Retention periods", "保留期限"),
        purpose: t("Messages leave the archive for good once they are this old. A conversation's own period overrides the general one.", "消息达到期限后将从归档中永久移除。会话单独设置的期限优先于通用期限。"),
        none: t("No period is set: messages are kept for ever.", "未设置期限：消息将永久保留。"),
        list: () => call("/api/admin/retention", { signal: closed }),
        column: [t("Kept for", "保留"), (decision) => periodOf(decision.periodMillis)],
        add: setPeriod(), end: [t("Clear…", "取消…"), clearPeriod],
      }),
      section("holds", closed, {
        title: t("Holds", "保全"),
        purpose: t("A hold keeps a person's or a conversation's messages from retention and erasure, until it is lifted.", "保全期间，相关用户或会话的消息不会因到期或抹除而被移除。"),
        none: t("No hold is in force.", "没有生效中的保全。"),
        list: () => call("/api/admin/holds", { signal: closed }),
        add: placeHold(), end: [t("Lift…", "解除…"), liftHold],
      }),
      section("erasures", closed, {
        title: t("Erasures", "抹除"),
        purpose: t("An erasure removes a person's timeline, all that they have sent, and their name.", "抹除会移除某位用户的时间线、其发送的全部消息及其名称。"),
        none: t("Nobody has been erased.", "尚未抹除任何用户。"),
        list: async () => /** @type {Decision[]} */ (await call("/api/admin/decisions", { signal: closed })).filter(({ kind }) => kind === "erase"),
        add: erase(),
      })));
  },
};

/**
 * @param {string} id
 * @param {AbortSignal} closed
 * @param {object} parts
 * @param {string} parts.title
 * @param {string} parts.purpose
 * @param {string} parts.none
 * @param {() => Promise<Decision[]>} parts.list
 * @param {[string, (decision: Decision) => string]} [parts.column]
 * @param {Proposal} parts.add
 * @param {[string, (decision: Decision) => Proposal]} [parts.end]
 */
function section(id, closed, { title, purpose, none, list, column, add, end }) {
  const [outcome, slot] = [el("div", { className: "outcome", tabIndex: -1 }), el("div")];
  /** @param {Proposal} proposal */
  const propose = (proposal) => decide(proposal, closed, (said) => {
    outcome.replaceChildren(...el("div", {}, ...said).childNodes);
    outcome.focus();
    refresh();
  });
  const headings = [t("For", "对象"), ...(column ? [column[0]] : []), t("Reason", "原因"), t("Decided", "决定人及时间"), ...(end ? [""] : [])];
  /** @param {Decision} decision */
  const row = (decision) => [
    el("b", {}, subjectOf(decision)), ...(column ? [column[1](decision)] : []), isolated(decision.reason ?? "–"), `${decision.actor} · ${minute(decision.at)}`,
    ...(end ? [button(end[0], () => propose(end[1](decision)))] : []),
  ];
  const refresh = () => load(slot, closed, async () => {
    const decisions = await list();
    return [decisions.length === 0 ? empty(none) : table(headings, decisions.toReversed().map(row))];
  });
  refresh();
  return el("section", { id, className: "card" }, heading(title, purpose, button(`${add.title}…`, () => propose(add), { className: "add" })), outcome, slot);
}

/**
 * @param {string} label
 * @param {PartyKind[]} kinds
 * @param {AbortSignal} signal
 */
function subject(label, kinds, signal) {
  const box = picker({ id: "subject", kinds, signal, path: "/api/admin/people" });
  box.input.required = true;
  const read = () => {
    const party = box.get();
    return party ? { [party.kind]: party.ref } : {};
  };
  const hint = kinds.includes("chat") && el("small", {}, t("For a private chat, type both people with a comma between.", "单聊请输入双方，用逗号分隔。"));
  return { control: field(label, box.element, hint), input: box.input, read };
}

/** @returns {Proposal} */
const setPeriod = () => ({
  title: t("Set a period", "设置期限"),
  path: "retention",
  effect: t("Older messages are removed at once, and others as they reach this age. Holds still keep theirs.", "超过期限的消息会立即移除，其余消息到期后移除。处于保全中的消息不受影响。"),
  ask(signal) {
    const scope = select("scope", { all: t("All conversations without a period of their own", "所有未单独设置期限的会话"), one: t("One conversation", "指定会话") });
    const one = subject(t("Conversation", "会话"), conversations, signal);
    const count = el("input", { id: "count", type: "number", min: "1", step: "1", required: true });
    const unit = select("unit", { y: t("years", "年"), d: t("days", "天"), forever: t("for ever", "永久") });
    const adapt = () => {
      one.control.hidden = one.input.disabled = scope.value === "all";
      count.disabled = unit.value === "forever";
    };
    scope.onchange = unit.onchange = adapt;
    adapt();
    return {
      controls: [field(t("For", "适用范围"), scope), one.control, el("div", { className: "fields" }, field(t("Keep for", "保留"), count), field(t("Unit", "单位"), unit))],
      read: () => ({ ...(scope.value === "one" && one.read()), period: count.disabled ? unit.value : `${count.valueAsNumber}${unit.value}` }),
    };
  },
});

/**
 * @param {Decision} decision
 * @param {object} fields
 */
const given = (decision, fields) => () => ({ controls: [el("h3", {}, subjectOf(decision))], read: () => fields });

/** @type {(decision: Decision) => Proposal} */
const clearPeriod = (decision) => ({
  title: t("Clear the period", "取消期限"),
  path: "retention/clear",
  effect: decision.conversation
    ? t("The general period then applies, and it may be shorter.", "此后将适用通用期限，它可能更短。")
    : t("Conversations without a period of their own are then kept for ever.", "此后，未单独设置期限的会话将永久保留。"),
  ask: given(decision, requestFor(decision)),
});

/** @returns {Proposal} */
const placeHold = () => ({
  title: t("Place a hold", "设置保全"),
  path: "holds",
  effect: t("Nothing that it covers is removed until it is lifted. For a person, that is all they sent or received.", "解除之前，所涉消息都不会被移除。对用户而言，包括其发送和接收的全部消息。"),
  ask(signal) {
    const { control, read } = subject(t("Person or conversation", "用户或会话"), ["user", ...conversations], signal);
    return { controls: [control], read };
  },
});

/** @type {(decision: Decision) => Proposal} */
const liftHold = (decision) => ({
  title: t("Lift the hold", "解除保全"),
  path: "holds/lift",
  effect: t("What only this hold kept from retention or an erasure is removed at once.", "仅因该保全而未被移除的消息将被立即移除。"),
  ask: given(decision, { hold: decision.id }),
});

/** @returns {Proposal} */
const erase = () => ({
  title: t("Erase a person", "抹除用户"),
  path: "erase",
  effect: t("This cannot be undone. Holds still keep what they cover.", "此操作无法撤销。处于保全中的消息不受影响。"),
  ask(signal) {
    const { control, read } = subject(t("Person", "用户"), ["user"], signal);
    const limits = t("It does not touch others' quotes and forwards, the source, the stream, backups or exports.", "他人的引用和转发、源库、消息流、备份及已导出的文件不在抹除范围内。");
    return { controls: [control, about(limits)], read };
  },
});
