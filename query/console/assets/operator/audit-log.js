import { addressOf, go } from "../shell/address.js";
import { call } from "../shell/api.js";
import { between, dayInput } from "../shell/days.js";
import { openDialog } from "../shell/dialog.js";
import { el, empty, fact, field, notice, select, table } from "../shell/dom.js";
import { iconButton } from "../shell/icons.js";
import { dateTime, t } from "../shell/language.js";
import { picker, unnamed } from "../shell/picker.js";
import { pager } from "../shell/states.js";
import { actionsOf, whatAbout, whatWasDone } from "./audit-entry.js";
import { about, heading } from "./words.js";

/** @import { Entry, Page, Topic } from "./audit-entry.js" */

/** @type {import("../screens.js").Screen} */
export const auditLog = {
  id: "audit-log",
  title: () => t("Audit log", "审计日志"),
  icon: "list",
  role: "auditor",
  open(root, closed, params) {
    const headings = [t("When", "时间"), t("Who", "操作者"), t("What", "操作"), t("About", "内容"), ""];
    const [list, rows] = [el("div", { id: "entries" }), table(headings, [])];
    /** @type {(entry: Entry, page: Page) => import("../shell/dom.js").Child[]} */
    const row = (entry, page) => [
      el("span", { className: "unbroken" }, dateTime(entry.at)), el("span", { className: "unbroken" }, entry.actor), whatWasDone(entry), whatAbout(entry, page),
      iconButton("info", t("As it was logged", "原始记录"), () => showWhole(entry, closed)),
    ];
    const more = pager(closed, async (cursor) => {
      /** @type {Page} */
      const page = await call("/api/audit/log", { body: { ...filterOf(params), cursor }, signal: closed });
      rows.tBodies[0].append(...table(headings, page.entries.map((entry) => row(entry, page))).tBodies[0].rows);
      if (!cursor) list.replaceChildren(...firstPage(page.entries.length > 0 && rows, params.has("words")));
      return page.next;
    });
    const purpose = t("Each request is logged before it is carried out, so an entry says what was asked for, and not whether it succeeded.", "每个请求都在执行之前记录，因此条目只表明请求了什么，不表明是否成功。");
    root.append(el("div", { className: "stack" },
      el("section", { className: "card" }, heading(auditLog.title(), purpose), filters(params, closed)),
      el("section", { className: "card" }, list, more)));
  },
};

/**
 * @param {HTMLElement | false} rows
 * @param {boolean} byWords
 */
function firstPage(rows, byWords) {
  if (!rows) return [empty(byWords ? t("No entry here has the hash of exactly these words.", "没有任何条目的哈希与这些搜索词完全一致。") : t("No entry matches.", "没有匹配的条目。"))];
  return byWords ? [notice("good", t("These entries have the hash of exactly these words.", "以下条目的哈希与这些搜索词完全一致。")), rows] : [rows];
}

/** @param {URLSearchParams} params */
function filterOf(params) {
  const topic = /** @type {Topic | "all" | null} */ (params.get("topic"));
  const given = Object.fromEntries([...params].filter(([name]) => ["actor", "user", "group", "words"].includes(name)));
  // A check of some words is logged under their hash too.
  const except = params.has("words") ? ["POST /api/audit/log"] : actionsOf("lookup");
  return { ...given, ...between(params.get("from"), params.get("to")), ...(!topic ? { except } : topic !== "all" && { actions: actionsOf(topic) }) };
}

/**
 * @param {URLSearchParams} params
 * @param {AbortSignal} closed
 */
function filters(params, closed) {
  const text = (/** @type {string} */ name) => el("input", { id: `log-${name}`, value: params.get(name) ?? "", autocomplete: "off", spellcheck: false });
  const [actor, words, from, to] = [text("actor"), text("words"), dayInput("log-from", params.get("from")), dayInput("log-to", params.get("to"))];
  const topic = select("log-topic", {
    "": t("Main acts", "主要操作"), reading: t("Reading", "查看消息"), export: t("Exports", "导出"), decision: t("Decisions", "决定"),
    upkeep: t("Upkeep", "运维"), all: t("All, with look-ups", "全部（含辅助查询）"),
  }, params.get("topic"));
  const party = picker({ id: "log-party", kinds: ["user", "group"], signal: closed });
  for (const kind of /** @type {const} */ (["user", "group"])) {
    if (params.has(kind)) party.set(unnamed(kind, params.get(kind) ?? ""));
  }
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const chosen = party.get();
    const address = addressOf(auditLog.id, {
      topic: topic.value, actor: actor.value.trim(), ...(chosen && { [chosen.kind]: chosen.ref }), from: from.value, to: to.value, words: words.value.trim(),
    });
    // The same filter again asks for what has been logged since.
    if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
    else go(address);
  };
  return el("form", { onsubmit },
    el("div", { className: "fields" },
      field(t("What", "操作"), topic), field(t("Who", "操作者"), actor), field(t("About a person or group", "涉及的用户或群组"), party.element),
      field(t("First day", "开始日期"), from), field(t("Last day", "结束日期"), to), field(t("Searched words", "搜索词"), words)),
    el("div", { className: "toolbar" },
      el("button", { id: "log-filter", className: "primary" }, t("Filter", "筛选")),
      about(t("The log keeps only a hash of searched words. Type a search just as it was made, to see who made it.", "日志只保存搜索词的哈希。按原样输入搜索词，即可查出谁搜索过。"))));
}

/**
 * @param {Entry} entry
 * @param {AbortSignal} closed
 */
function showWhole({ at, actor, origin, action, detail }, closed) {
  openDialog(t("As it was logged", "原始记录"), closed).body.append(
    el("dl", { className: "ruled" },
      fact(t("When", "时间"), dateTime(at)), fact(t("Who", "操作者"), actor), fact(t("From", "来源"), origin), fact(t("Request", "请求"), el("code", {}, action))),
    el("code", { className: "wrap preview" }, JSON.stringify(detail, null, 2)));
}
