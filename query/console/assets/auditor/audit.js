import { call, request } from "../shell/api.js";
import { card, el, empty, failure, notice, table } from "../shell/dom.js";
import { dateTime, locale, t } from "../shell/language.js";
import { hit, kinds } from "./message.js";

/** @typedef {import("../screens.js").Screen} Tab */

document.head.append(el("link", { rel: "stylesheet", href: new URL("audit.css", import.meta.url).href }));

/** @type {Tab} */
export const search = { id: "search", title: () => t("Search", "搜索"), icon: "search", role: "auditor", open: (root, signal) => searching(root, signal, false) };

/** @type {Tab} */
export const flags = { id: "flags", title: () => t("Flags", "关注词"), icon: "search", role: "auditor", open: (root, signal) => searching(root, signal, true) };

/** @type {Tab} */
export const auditLog = {
  id: "audit-log",
  title: () => t("Audit log", "审计日志"),
  icon: "list",
  role: "auditor",
  open(root, signal) {
    /** @typedef {{ at: string, actor: string, origin: string, action: string, detail: object }} Entry */
    const list = el("div", { id: "entries" });
    root.append(card(auditLog.title(), list));
    /** @type {import("../shell/dom.js").Child[][]} */
    const rows = [];
    paged(list, "/api/audit/log", {}, signal, (/** @type {{ entries: Entry[], next?: string }} */ { entries }) => {
      rows.push(...entries.map((e) => [dateTime(e.at), e.actor, e.origin, e.action, el("code", { className: "wrap" }, JSON.stringify(e.detail))]));
      list.replaceChildren(table([t("When", "时间"), t("Who", "操作者"), t("From", "来源"), t("What", "操作"), t("Request", "请求")], rows));
    });
  },
};

/**
 * Loads a page, and offers the next.
 * @template {{ next?: string }} Page
 * @param {HTMLElement} list
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 * @param {(page: Page) => void} show
 */
async function paged(list, path, body, signal, show) {
  const status = el("div", { className: "toolbar muted" }, t("Loading…", "正在加载…"));
  list.append(status);
  try {
    /** @type {Page} */
    const page = await call(path, { body, signal });
    status.remove();
    show(page);
    if (!page.next) return;
    const onclick = () => {
      status.remove();
      paged(list, path, { ...body, cursor: page.next }, signal, show);
    };
    status.replaceChildren(el("button", { id: "more", onclick }, t("More", "更多")));
    list.append(status);
  } catch (error) {
    status.replaceChildren(failure(error));
  }
}

/**
 * @param {string} id
 * @param {Record<string, string>} choices
 */
const select = (id, choices) => el("select", { id }, ...Object.entries(choices).map(([value, text]) => el("option", { value }, text)));

/** Returns the fields of a query, and a function that reads them. */
function filters() {
  const words = el("input", { id: "words", type: "search", autocomplete: "off" });
  const user = el("input", { id: "user" });
  const direction = select("direction", { "": t("sent or received", "发送或接收"), sent: t("sent", "发送"), received: t("received", "接收") });
  const kind = select("kind", kinds());
  const target = el("input", { id: "target", placeholder: "alice,bob" });
  kind.onchange = () => (target.placeholder = kind.value === "chat" ? "alice,bob" : "");
  const [first, last] = ["first-day", "last-day"].map((id) => el("input", { id, type: "date", max: "9999-12-30" }));

  /** @type {(day: HTMLInputElement, time: string) => string | undefined} */
  const local = (day, time) => (day.value ? new Date(`${day.value}T${time}`).toISOString() : undefined);
  return {
    fields: el("div", { className: "filters" },
      el("label", {}, t("Words", "关键词"), words),
      el("label", {}, t("Person", "用户"), user),
      el("label", {}, t("Who", "方向"), direction),
      el("label", {}, t("Conversation", "会话类型"), kind),
      el("label", {}, t("Its id, or its two users", "会话 ID 或双方用户"), target),
      el("label", {}, t("First day", "开始日期"), first),
      el("label", {}, t("Last day", "结束日期"), last)),
    read: () => ({
      query: words.value, user: user.value, direction: direction.value, [kind.value]: target.value,
      from: local(first, "00:00"), to: local(last, "24:00"), language: locale(),
    }),
  };
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {boolean} flagged
 */
function searching(root, signal, flagged) {
  const { fields, read } = filters();
  const format = select("format", { jsonl: "JSON Lines", csv: "CSV", html: "HTML" });
  format.ariaLabel = t("Export format", "导出格式");
  const download = el("button", { id: "export", type: "button", onclick: save }, t("Export as zip", "导出为 zip"));
  const outcome = el("div", { id: "outcome" });
  const results = el("div", { id: "results" });
  const form = el("form", {}, fields,
    el("div", { className: "toolbar" }, el("button", { id: "find", className: "primary" }, t("Search", "搜索")), format, download,
      el("span", { className: "muted" }, t("Each search and export is written to the audit log.", "每次搜索和导出都会记入审计日志。"))));
  form.onsubmit = (event) => {
    event.preventDefault();
    find();
  };
  root.append(el("div", { className: "stack" }, card((flagged ? flags : search).title(), form, outcome), results));
  if (flagged) find();

  function find() {
    // Each search has its own list, so that a slow one cannot add to a later one.
    const list = card(t("Messages, newest first", "消息（从新到旧）"));
    results.replaceChildren(list);
    /** @typedef {{ messages: import("./message.js").Message[], notes: string[], next?: string }} Found */
    paged(list, "/api/audit/search", { ...read(), flagged }, signal, (/** @type {Found} */ { messages, notes }) => {
      outcome.replaceChildren(...notes.map((note) => notice("plain", note)));
      list.append(...messages.map((message) => hit(message, signal)));
      if (messages.length === 0) list.append(empty(t("No message matches.", "没有匹配的消息。")));
    });
  }

  async function save() {
    download.disabled = true;
    outcome.replaceChildren(notice("plain", t("Exporting…", "正在导出…")));
    try {
      const response = await request("/api/audit/export", { body: { ...read(), flagged, format: format.value }, signal });
      const href = URL.createObjectURL(await response.blob());
      el("a", { href, download: "wfarchive-export.zip" }).click();
      signal.addEventListener("abort", () => URL.revokeObjectURL(href));
      outcome.replaceChildren(notice("good", t("The export is complete.", "导出完成。")));
    } catch (error) {
      outcome.replaceChildren(failure(error));
    }
    download.disabled = false;
  }
}
