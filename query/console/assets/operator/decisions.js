// The ledger's decisions, as people read them.
import { el } from "../shell/dom.js";
import { number, span, t } from "../shell/language.js";
import { partyKinds } from "../shell/picker.js";
import { minute, withCommands } from "./words.js";

/**
 * @typedef {object} Decision
 * @property {string} id
 * @property {string} at
 * @property {string} actor
 * @property {string} kind
 * @property {string} summary In English.
 * @property {string} [user]
 * @property {string} [conversation] Its type and target, with a colon between.
 * @property {string} [reason]
 * @property {{ id: string, name: string }[]} [names]
 * @property {string} [lifts]
 * @property {number} [periodMillis]
 * @property {number} [fromMillis]
 * @property {number} [untilMillis]
 */
/** @typedef {Record<"messages" | "timelineRows" | "deadLetters" | "names", number>} Tally */
/**
 * @typedef {object} Outcome
 * @property {Decision} decision
 * @property {{ id: string, name: string }[]} [about]
 * @property {Tally} removes
 * @property {Tally} held
 * @property {string} [sourceKeeps]
 * @property {string[]} [notes]
 * @property {string[]} [noteCodes]
 */

const dayMillis = 86_400_000;
const yearDays = 365.25;
const pairSeparator = "|";

/** By Wildfire's number for each. */
const conversationKinds = /** @type {const} */ (["chat", "group", "chatroom", "channel"]);

/** @param {string} conversation */
function parse(conversation) {
  const colon = conversation.indexOf(":");
  const [kind, target] = [conversationKinds[Number(conversation.slice(0, colon))], conversation.slice(colon + 1)];
  return { kind, ids: kind === "chat" ? target.split(pairSeparator) : [target] };
}

/**
 * Gives the field by which a request names a decision's conversation.
 * @param {Decision} decision
 */
export function requestFor({ conversation }) {
  if (!conversation) return {};
  const { kind, ids } = parse(conversation);
  return { [kind]: ids.join(",") };
}

/**
 * Sets a name apart, so that its direction cannot turn the sentence around it.
 * @param {string} id
 * @param {string} [name]
 */
export const called = (id, name) => (name && name !== id ? t(`\u2068${name}\u2069 (\u2068${id}\u2069)`, `\u2068${name}\u2069（\u2068${id}\u2069）`) : `\u2068${id}\u2069`);

/** @param {Decision} decision */
export function subjectOf({ user, conversation, names = [] }) {
  const label = (/** @type {string} */ id) => called(id, names.find((known) => known.id === id)?.name);
  const { kind, ids } = conversation ? parse(conversation) : {};
  const parts = [user && label(user), kind && `${partyKinds()[kind]} ${ids?.map(label).join(t(", ", "、"))}`];
  return parts.filter(Boolean).join(" · ") || t("All conversations", "全部会话");
}

export function periodOf(millis = 0) {
  const days = millis / dayMillis;
  const years = Math.floor(days / yearDays);
  if (millis === 0) return t("for ever", "永久");
  if (days < 1) return span(millis);
  if (years > 0 && Math.ceil(years * yearDays) === days) return t(years === 1 ? "1 year" : `${years} years`, `${years} 年`);
  return t(days === 1 ? "1 day" : `${number(days)} days`, `${number(days)} 天`);
}

/** @returns {Record<string, string>} */
export const decisionKinds = () => ({
  retain: t("Period set", "设置保留期限"), clear: t("Period cleared", "取消保留期限"), hold: t("Hold placed", "设置保全"), lift: t("Hold lifted", "解除保全"),
  erase: t("Erasure", "抹除"), release: t("Released for purging", "标记为可清理"), purge: t("Purge noticed", "发现清理"),
  accept: t("Confirmed as a purge", "确认是清理"), reject: t("Not a purge", "确认不是清理"), hide: t("Hidden from users", "对用户隐藏"),
  unhide: t("Deletes undone", "恢复显示"), import: t("Import", "导入"), revoke: t("Revoked", "撤销"),
});

/**
 * Says what a decision is about, to follow its kind.
 * @param {Decision} decision
 */
export function detailOf(decision) {
  const { kind, fromMillis = 0, untilMillis = 0 } = decision;
  const [from, until] = [minute(fromMillis), minute(untilMillis)];
  switch (kind) {
    case "retain":
      return `${subjectOf(decision)}${t(": ", "：")}${periodOf(decision.periodMillis)}`;
    case "clear":
    case "hold":
    case "lift":
    case "erase":
      return subjectOf(decision);
    case "release":
      return t(`Messages sent before ${until}`, `${until} 之前发送的消息`);
    case "purge":
      return t(`Deletes from ${from} on`, `自 ${from} 起的删除`);
    case "accept":
    case "reject":
    case "unhide":
      return t(`Deletes from ${from} to ${until}`, `${from} 至 ${until} 的删除`);
    case "hide":
      return untilMillis ? t(`${subjectOf(decision)}, up to ${until}`, `${subjectOf(decision)}，截至 ${until}`) : t(decision.summary, `一条消息（${decision.summary}）`);
    case "revoke":
      return t(`Decision ${decision.lifts}`, `决定 ${decision.lifts}`);
    default:
      return decision.summary;
  }
}

/** @type {Record<string, (outcome: Outcome) => string>} */
const notesInChinese = {
  covers_all_holders: () => "该 ID 先后属于多人，本决定涉及他们所有人。",
  ends_at_next_holder: () => "抹除截至该 ID 转给他人之时。",
  hold_is_late: () => "对于已被抹除或已过期的消息，保全只能留住尚未从表中删除的部分，且仅审计员可见。",
  hold_not_copied: () => "保全已在本归档生效，但消息流无响应，稍后会自动写入。",
  reach_unknown: () => "无法确定本决定是否会写入消息流，请查看 `wfarchive status`。",
  reaches_all_archives: () => "本决定适用于由该消息流供给的所有归档，而不仅是本归档。",
  reaches_only_copy: () => "本归档是副本：其决定不影响其他归档，重建时会丢失。若它现在是正式归档，请运行 `wfarchive promote`。",
  release_revoked: () => "此前按该标记删除的消息仍然可见。请勿再运行其脚本，此后的删除将照常判定。",
  removal_not_stopped: () => "未能停止可能正在进行的移除，它或许会完成已开始的部分。",
  removal_stopped: () => "正在进行的移除已停止，并将在本保全之下重新开始。",
  robot_has_no_timeline: () => "机器人没有时间线。如需保留它收到的消息，请同时保全相应的会话。",
  set_source_keeps: ({ sourceKeeps }) => `若源库总是按此时长清理，请在采集节点将 \`source_keeps\` 设为 \`${sourceKeeps}\`，此类删除便无需再确认。`,
};

/** @param {Outcome} outcome */
export const notesOf = (outcome) =>
  (outcome.notes ?? []).map((note, i) => el("p", { className: "notice plain" }, ...withCommands(t(note, notesInChinese[outcome.noteCodes?.[i] ?? ""]?.(outcome) ?? note))));
