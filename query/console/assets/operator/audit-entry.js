// The audit log's entries, as people read them.
import { el } from "../shell/dom.js";
import { t } from "../shell/language.js";
import { partyKinds } from "../shell/picker.js";
import { called } from "./decisions.js";
import { minute } from "./words.js";

/** @typedef {{ at: string, actor: string, origin: string, action: string, detail: Record<string, any> }} Entry */
/** @typedef {{ entries: Entry[], next?: string, users?: Record<string, string>, groups?: Record<string, string> }} Page */
/** @typedef {"reading" | "export" | "decision" | "upkeep" | "lookup"} Topic A lookup is what a page asks for by itself. */

const audit = (/** @type {string} */ path) => `POST /api/audit/${path}`;
const admin = (/** @type {string} */ path) => `POST /api/admin/${path}`;
const command = (/** @type {string} */ name) => `wfarchive ${name}`;

/** @returns {[Topic, string, ...actions: string[]][]} */
const acts = () => [
  ["reading", t("Read or searched messages", "查看或搜索消息"), audit("search"), command("search")],
  ["reading", t("Read around a message", "查看消息上下文"), audit("context")],
  ["reading", t("Read a message's versions", "查看消息的历史版本"), audit("versions")],
  ["reading", t("Listed conversations", "查看会话列表"), audit("conversations"), command("conversations")],
  ["reading", t("Saw a message's recipients", "查看消息接收人"), audit("recipients")],
  ["reading", t("Saw a group's members", "查看群成员"), audit("members"), command("members")],
  ["reading", t("Opened a file", "打开文件"), "GET /api/files/auditor/"],
  ["reading", t("Reviewed a flag", "复核标记"), "review"],
  ["reading", t("Read the stream", "读取消息流"), command("tail")],
  ["export", t("Exported messages", "导出消息"), audit("export"), command("export")],
  ["decision", t("Set a period", "设置保留期限"), admin("retention"), command("retention set")],
  ["decision", t("Cleared a period", "取消保留期限"), admin("retention/clear"), command("retention clear")],
  ["decision", t("Placed a hold", "设置保全"), admin("holds"), command("hold add")],
  ["decision", t("Lifted a hold", "解除保全"), admin("holds/lift"), command("hold lift")],
  ["decision", t("Erased a person", "抹除用户"), admin("erase"), command("erase")],
  ["decision", t("Confirmed a purge", "确认是清理"), admin("deletes/accept"), command("deletes accept")],
  ["decision", t("Denied a purge", "确认不是清理"), admin("deletes/reject"), command("deletes reject")],
  ["decision", t("Hid messages", "隐藏消息"), admin("hide"), command("hide")],
  ["decision", t("Undid deletes", "恢复显示"), command("unhide")],
  ["decision", t("Revoked a decision", "撤销决定"), admin("revoke"), command("revoke")],
  ["decision", t("Released for purging", "标记为可清理"), command("release")],
  ["upkeep", t("Started a verify", "启动校验"), admin("tasks/verify")],
  ["upkeep", t("Repaired from the source", "从源库修复"), command("verify --repair")],
  ["upkeep", t("Gave up lost rows", "放弃丢失的数据"), command("verify --accept-loss"), command("damage accept")],
  ["upkeep", t("Started a check", "启动核查"), admin("tasks/check")],
  ["upkeep", t("Repaired from backups", "从备份修复"), command("check --repair"), command("mend"), command("damage mend")],
  ["upkeep", t("Sealed the archive as it is", "按现状重新封存"), command("check --accept")],
  ["upkeep", t("Started a backup", "启动备份"), admin("tasks/backup"), command("backup")],
  ["upkeep", t("Restored a backup", "恢复备份"), command("restore")],
  ["upkeep", t("Previewed a purge", "预览清理"), admin("tasks/purge-preview")],
  ["upkeep", t("Started a purge", "启动清理"), admin("tasks/purge")],
  ["upkeep", t("Purged the source", "清理源库"), command("purge")],
  ["upkeep", t("Stopped a task", "停止任务"), admin("tasks/stop")],
  ["upkeep", t("Listed dead letters", "查看死信"), command("dlq list"), command("dlq dlq")],
  ["upkeep", t("Retried dead letters", "重试死信"), admin("dead-letters/retry"), command("dlq retry")],
  ["upkeep", t("Dropped dead letters", "丢弃死信"), admin("dead-letters/drop"), command("dlq drop")],
  ["upkeep", t("Replayed the stream", "重放消息流"), command("replay")],
  ["upkeep", t("Imported an older archive", "导入旧归档"), command("import archive")],
  ["upkeep", t("Made this the main archive", "设为正式归档"), command("promote")],
  ["upkeep", t("Accepted a new source or stream", "接受新的源库或消息流"), command("source accept"), command("relay accept")],
  ["upkeep", t("Took over the files' store", "接管文件存储"), command("files adopt")],
  ["lookup", t("Counted messages", "统计消息"), audit("count")],
  ["lookup", t("Looked up a name", "查找名称"), audit("people"), admin("people"), command("people")],
  ["lookup", t("Saw the watched words", "查看关注词"), audit("watched")],
  ["lookup", t("Asked to review a flag", "请求复核标记"), audit("review")],
  ["lookup", t("Read the audit log", "查看审计日志"), audit("log")],
];

/** @param {Topic} topic */
export const actionsOf = (topic) => acts().flatMap(([own, , ...actions]) => (own === topic ? actions : []));

/**
 * An action that is not known is shown as it was logged.
 * @param {Entry} entry
 */
export function whatWasDone({ action, detail }) {
  const [, said = action] = acts().find(([, , ...actions]) => actions.includes(action)) ?? [];
  const unconfirmed = detail.preview || (/erase$/.test(action) && !detail.yes);
  return el("span", { title: action }, unconfirmed ? el("span", { className: "muted" }, t("Preview only: ", "仅预览："), said) : el("b", {}, said));
}

/** @returns {Record<string, string>} */
const fieldNames = () => ({
  ...partyKinds(), query: t("Words", "搜索词"), words: t("Words", "搜索词"), sender: t("Sender", "发送人"), kind: t("Kind", "类型"), direction: t("Direction", "方向"),
  from: t("From", "自"), to: t("To", "至"), before: t("Before", "早于"), mid: t("Message", "消息"), flagged: t("Flagged only", "仅标记消息"), format: t("Format", "格式"),
  period: t("Period", "期限"), reason: t("Reason", "原因"), hold: t("Hold", "保全"), id: "ID", ids: "ID", rows: t("Rows", "行数"), repair: t("With repair", "同时修复"),
  yes: t("Confirmed", "已确认"), young: t("Under a week old", "不足一周"), reviewed: t("Reviewed", "已复核"), noFiles: t("Without files", "不含文件"),
  review: t("Review", "复核状态"), at: t("At", "时间点"), context: t("Context", "上下文"), actor: t("Who", "操作者"), discard: t("Discarding the unsealed", "丢弃未封存数据"),
});

/** These say how the answer was paged or worded, and not what was asked for. */
const mechanics = ["cursor", "limit", "side", "language", "preview", "timeZone", "actions", "except", "versions", "fromMid", "toMid"];

/**
 * @param {Entry} entry
 * @param {Page} page
 */
export function whatAbout({ detail }, { users = {}, groups = {} }) {
  const labels = fieldNames();
  const known = (/** @type {Record<string, string>} */ names, /** @type {string} */ id) => called(id, Object.hasOwn(names, id) ? names[id] : undefined);
  /** @type {(name: string, value: unknown) => string} */
  const show = (name, value) => {
    if (value === true) return "";
    if (typeof value !== "string") return Array.isArray(value) && value.every((item) => typeof item === "string") ? value.join(", ") : JSON.stringify(value);
    if (/^sha256:[0-9a-f]{64}$/.test(value)) return `#${value.slice(7, 15)}`;
    if (["user", "sender", "chat"].includes(name)) return value.split(",").map((id) => known(users, id)).join(t(", ", "、"));
    if (name === "period") return t(value, value.replace(/^(\d+)y$/, "$1 年").replace(/^(\d+)d$/, "$1 天").replace("forever", "永久"));
    if (name === "group") return known(groups, value);
    return /^\d{4}-\d\d-\d\dT/.test(value) && Date.parse(value) ? minute(value) : value;
  };
  const isSet = (/** @type {unknown} */ value) => Boolean(value) && String(value) !== "" && value !== "0001-01-01T00:00:00Z";
  return el("span", { className: "terms" }, ...Object.entries(detail).filter(([name, value]) => isSet(value) && !mechanics.includes(name)).map(([name, value]) =>
    el("span", {}, el("span", { className: "muted" }, Object.hasOwn(labels, name) ? labels[name] : name), " ", el("bdi", {}, show(name, value)))));
}
