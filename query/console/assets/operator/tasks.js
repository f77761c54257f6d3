// Starts and follows the long work: verify, check, backup and purge.
import { call } from "../shell/api.js";
import { el, failure, fill, notice } from "../shell/dom.js";
import { number, t } from "../shell/language.js";
import { sentence, wordRefusal } from "../shell/refusals.js";
import { poll } from "./poll.js";
import { troublesInChinese } from "./troubles-zh.js";
import { about, button, minute, withCommands } from "./words.js";

/** @import { Child } from "../shell/dom.js" */
/** @typedef {"verify" | "check" | "backup" | "purge-preview" | "purge"} Kind */
/** @typedef {{ step: string, text: string, done?: number, total?: number }} News */
/**
 * @typedef {object} Task
 * @property {"running" | "done" | "failed" | "stopped" | "interrupted"} state
 * @property {string} actor
 * @property {{ repair?: boolean, from?: string, to?: string, before?: string }} request
 * @property {string} began
 * @property {string} updated
 * @property {News} [step]
 * @property {News[]} [notes]
 * @property {any} [result]
 * @property {{ message: string, reason?: string, data?: any }} [failure]
 */
/** @typedef {Record<Kind, { last?: Task, lacks?: string[] }>} Statuses */

/** @type {Record<string, string>} */
const stepsInChinese = {
  backfill: "等待历史回填完成",
  backup: "正在备份数据表",
  backup_check: "正在检查数据块",
  backup_files: "正在备份文件",
  backup_wait: "等待其他备份、修复或移除结束",
  catch_up: "等待归档追上源库",
  check: "正在核查数据",
  check_files: "正在核查文件",
  compare: "正在比对数据",
  compare_directory: "正在比对用户和群组",
  files: "正在检查消息的文件",
  look_again: "正在复查可疑数据",
  mend_events: "正在重读备份之后归档的数据",
  mend_read: "正在读取备份",
  mend_rows: "正在找回数据",
  purge: "正在清理源库",
  read_archive: "正在读取归档",
  seal: "正在封存",
  seal_earlier: "正在封存此前的数据",
  shrink: "正在释放磁盘空间",
  survey: "正在统计待清理的数据",
  wait: "正在等待源库、从库、文件复制或允许的时段",
};

/** @type {Record<string, string>} */
const notesInChinese = {
  backed_up: "这些消息已包含在备份中。",
  check_resumed: "已接着上次中断的核查继续。",
  files: "清理媒体存储之前，请用 `wfarchive files` 确认这些消息的文件均已归档。",
  head_unchecked: "有一处保存的封存链末端无法读取，未能与之核对。",
  ingest_freed: "采集现在可以越过缺口，并会重新复制受影响的表。",
  mend_failed: "部分数据未能从备份找回，运行 `wfarchive check --repair` 可查看原因。",
  not_repaired: "仍有差异未修复，运行 `wfarchive check` 可查看明细。",
  released: "这些消息已标记为可清理，并记入台账。",
  sink_freed: "入库现在可以越过缺口。",
  sink_halted: "须对全部日期修复后，入库才会恢复。",
  verified: "这些消息已与归档逐行比对。",
};

/** @param {News} [news] */
export function progress(news) {
  const counted = news?.done ? `：${number(news.done)}${news.total ? ` / ${number(news.total)}` : ""}` : "";
  const text = news ? t(sentence(news.text), (stepsInChinese[news.step] ?? `正在处理（${news.text}）`) + counted) : t("Starting…", "正在启动…");
  const bar = el("progress", { ariaLabel: text, ...(news?.total && { max: news.total, value: news.done ?? 0 }) });
  return el("div", {}, bar, el("p", { className: "muted" }, text));
}

/** @param {NonNullable<Task["failure"]>} failed */
function whyFailed({ message, reason = "", data }) {
  const trouble = Object.hasOwn(troublesInChinese, reason) ? troublesInChinese[reason]({}, "").join("") : "未能完成。";
  const text = wordRefusal({ message, reason, data }) ?? t(sentence(message), `${trouble}（原因：${message}）`);
  return el("p", { className: "notice bad", role: "alert" }, ...withCommands(text));
}

/** @param {string[]} settings */
const lacking = (settings) =>
  t(`To start this here, set \`${settings.join("` and `")}\` on this node.`, `如需在此启动，请为本节点设置 \`${settings.join("` 和 `")}\`。`);

/** @param {Task} task */
function ending({ state, failure: failed }) {
  if (failed) return whyFailed(failed);
  if (state === "stopped") return notice("plain", t("It was stopped before its end.", "任务已被手动停止。"));
  return notice("warn", t("Its node stopped or lost ClickHouse. Start it again.", "任务因节点停止或与 ClickHouse 断开而中断，请重新启动。"));
}

/**
 * Follows the tasks for one screen.
 * @param {AbortSignal} closed
 * @param {(statuses: Statuses) => void} [onchange] Hears before the panels are drawn.
 */
export function followTasks(closed, onchange) {
  /** @type {((statuses: Statuses) => void)[]} */
  const panels = [];
  /** @type {unknown} */
  let unreadable;
  const refresh = poll("/api/admin/tasks", closed, {
    every: 1500,
    show(/** @type {Statuses} */ statuses) {
      unreadable = undefined;
      onchange?.(statuses);
      panels.forEach((draw) => draw(statuses));
    },
    fail: (error) => (unreadable = error),
  });

  /**
   * @param {string} path
   * @param {object} body
   */
  const send = (path, body) => call(`/api/admin/tasks/${path}`, { body, signal: closed }).finally(refresh);

  /**
   * Makes the place where one kind shows its progress or its end, and offers to start or stop.
   * @param {Kind} kind
   * @param {{ starters: () => Child[], result: (task: Task) => Child[], outdated?: (task: Task) => boolean }} parts
   */
  function panel(kind, { starters, result, outdated }) {
    const [news, answer, controls] = [el("div", { className: "news" }), el("div", { className: "news" }), el("fieldset", { className: "toolbar" })];
    const element = el("div", { id: `task-${kind}`, className: "task", tabIndex: -1 }, news, answer, controls);
    /**
     * @param {string} path
     * @param {object} body
     */
    async function act(path, body) {
      // Its button is about to go, and would take the keyboard's place with it.
      element.focus();
      controls.disabled = true;
      fill(answer, path === "stop" ? notice("plain", t("Stopping…", "正在停止…")) : progress());
      news.hidden = path !== "stop";
      fill(answer, await send(path, body).then(() => undefined, failure));
      news.hidden = false;
      controls.disabled = false;
    }
    panels.push((statuses) => {
      const { last, lacks } = statuses[kind];
      const by = last && el("small", {}, t(`Started by ${last.actor}, ${minute(last.began)}`, `由 ${last.actor} 于 ${minute(last.began)} 启动`));
      const lines = new Set(last?.notes?.map(({ step, text }) => t(text, notesInChinese[step] ?? `提示：${text}`)));
      const notes = [...lines].map((line) => el("small", {}, ...withCommands(line)));
      if (last?.state === "running") {
        fill(news, progress(last.step), ...notes, by);
        return fill(controls, button(t("Stop", "停止"), () => act("stop", { kind }), { className: "stop" }));
      }
      if (!last || outdated?.(last)) fill(news);
      else fill(news, ...(last.state === "done" ? result(last) : [ending(last)]), ...notes, by);
      fill(controls, ...(lacks ? [about(lacking(lacks))] : starters()));
    });
    return { element, start: (/** @type {object} */ body = {}) => act(kind, body) };
  }
  return { panel, refresh, failure: () => unreadable !== undefined && failure(unreadable) };
}
