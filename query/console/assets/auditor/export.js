// The dialog that counts an export before it is made.
import { call } from "../shell/api.js";
import { between, dayInput, timeZone } from "../shell/days.js";
import { openDialog } from "../shell/dialog.js";
import { el, field, notice, select } from "../shell/dom.js";
import { icon } from "../shell/icons.js";
import { locale, number, t } from "../shell/language.js";
import { latestOnly, load } from "../shell/states.js";
import { countPart, messageCount } from "./count.js";
import { download } from "./download.js";

/**
 * @typedef {object} Scope
 * @property {import("./types.js").Query} query That of the messages on screen, whatever a form says by now.
 * @property {string[]} about Its conditions, in words.
 * @property {boolean} [conversation] It is all of one, so there is no context to add.
 */

/**
 * @param {() => Scope} scope
 * @param {AbortSignal} closed
 */
export const exportButton = (scope, closed) =>
  el("button", { type: "button", className: "export", onclick: () => offer(scope(), closed) }, icon("download"), t("Export", "导出"));

/**
 * @param {Scope} scope
 * @param {AbortSignal} closed
 */
function offer({ query, about, conversation }, closed) {
  const { body, close, signal } = openDialog(t("Export messages", "导出消息"), closed);
  const around = (/** @type {number} */ count) => t(`${count} before and after each`, `前后各 ${count} 条`);
  const format = select("format", { html: t("Transcript, to read or print", "聊天记录（可阅读、打印）"), csv: t("Spreadsheet (CSV)", "表格（CSV）"), jsonl: t("For programs (JSON Lines)", "供程序处理（JSON Lines）") });
  const context = select("context", { 0: t("None", "不包含"), 3: around(3), 10: around(10), 50: around(50) });
  const language = select("export-language", { "zh-CN": "中文", en: "English" }, locale());
  const [from, to] = [dayInput("export-from"), dayInput("export-to")];
  const files = el("input", { type: "checkbox", checked: true });
  const everything = el("input", { id: "everything", type: "checkbox", required: true });
  const counted = el("div", { id: "counted" });
  const start = el("button", { id: "download", className: "primary" }, icon("download"), t("Download as zip", "下载 zip"));
  const dated = Boolean(query.from || query.to);
  const selected = () => ({ ...query, ...(!dated && between(from.value, to.value)) });
  const request = () => ({ ...selected(), format: format.value, context: Number(context.value), language: language.value, timeZone: timeZone(), noFiles: !files.checked });
  const nextSignal = latestOnly(signal);

  function recount() {
    const latest = nextSignal();
    start.disabled = true;
    load(counted, latest, async () => {
      if (!from.validity.valid || !to.validity.valid) return [notice("warn", t("Finish the date, or empty it.", "请填完日期，或将其清空。"))];
      if (to.value && to.value < from.value) return [notice("warn", t("The last day is before the first.", "结束日期早于开始日期。"))];
      const { messages, context: added } = await count(selected(), request(), latest, counted);
      if (messages === 0) return [notice("warn", t("No message matches, so there is nothing to export.", "没有匹配的消息，无可导出。"))];
      start.disabled = latest.aborted;
      return [el("b", {}, messageCount(messages)), added > 0 && t(`, ${number(added)} of them for context`, `，其中 ${number(added)} 条为上下文`)];
    });
  }
  for (const each of [context, from, to]) each.onchange = recount;

  const form = el("form", { className: "stack" },
    el("div", { className: "scope" }, ...about.map((line) => el("p", { className: "wrap" }, line)), counted),
    !dated && el("div", { className: "fields" }, field(t("First day (optional)", "开始日期（可不填）"), from), field(t("Last day (optional)", "结束日期（可不填）"), to)),
    field(t("Format", "格式"), format),
    el("div", { className: "fields" }, field(t("Language", "语言"), language), !conversation && field(t("Messages around each", "上下文"), context)),
    el("label", { className: "choice" }, files, t("Include pictures, voice, video and files", "包含图片、语音、视频和文件")),
    about.length === 0 && el("label", { className: "choice notice warn" }, everything, t("Nothing narrows this export. Yes, take everyone's messages.", "未设置任何筛选条件。我确认导出所有人的消息。")),
    el("small", {}, t(`Times are those of ${timeZone()}. The export is written to the audit log.`, `时间按 ${timeZone()} 时区显示。此次导出会记入审计日志。`)),
    el("div", { className: "actions" }, el("button", { type: "button", onclick: close }, t("Cancel", "取消")), start));
  form.onsubmit = (event) => {
    event.preventDefault();
    download(request());
    close();
  };
  body.append(form);
  recount();
}

/**
 * With no context it counts in parts, which show progress and have no time limit.
 * @param {import("./types.js").Query} query
 * @param {{ context: number }} request
 * @param {AbortSignal} signal
 * @param {HTMLElement} progress
 * @returns {Promise<{ messages: number, context: number }>}
 */
async function count(query, request, signal, progress) {
  if (request.context > 0) return call("/api/audit/export/count", { body: request, signal });
  let tally = await countPart(query, signal);
  while (tally.next) {
    progress.firstElementChild?.replaceChildren(t("Counting… ", "正在统计… "), number(tally.total));
    tally = await countPart(query, signal, tally);
  }
  return { messages: tally.total, context: 0 };
}
