import { dayInput, dayOf, startOf } from "../shell/days.js";
import { openDialog } from "../shell/dialog.js";
import { el, fact, failure, field, fill, notice } from "../shell/dom.js";
import { bytes, number, t } from "../shell/language.js";
import { sentence } from "../shell/refusals.js";
import { consent, step } from "./confirm.js";
import { followDeletes } from "./deletes.js";
import { poll } from "./poll.js";
import { followTasks, progress } from "./tasks.js";
import { about, button, date, figure, heading, minute, withCommands } from "./words.js";

/** @import { PurgeRecord, Snapshot } from "./snapshot.js" */
/**
 * @typedef {Record<"rows" | "bytes" | "freedBytes" | "reusedBytes" | "loggedBytes" | "spareBytes", number>
 *   & { before: string, tables: object[] | null, warnings?: { code: string, detail: string, fix: string }[] }} Plan
 */

const dayMillis = 86_400_000;
const usualDays = 180;
const youngDays = 7;

/** @type {Record<string, string>} */
const warningsInChinese = {
  rows_deleted: "只能逐行删除并写入 binlog，请确保磁盘有足够的空间。",
  shared_tablespace: "这些表共用一个不会缩小的文件。请将 `innodb_file_per_table` 设为 ON。",
  unknown_replicas: "有从库或其他程序在读取 binlog，其延迟未知。请在 `purge_replicas` 中列出从库。",
};

/** @type {import("../screens.js").Screen} */
export const purge = {
  id: "purge",
  title: () => t("Purge", "源库清理"),
  icon: "disk",
  role: "operator",
  open(root, closed) {
    const day = Object.assign(dayInput("purge-before", dayOf(Date.now() - usualDays * dayMillis)), { required: true, max: dayOf(Date.now()) });
    const [outage, other] = [el("div"), el("div", { id: "last-purge" })];
    /** @type {Plan | undefined} */
    let plan;
    /** @type {import("./tasks.js").Statuses | undefined} */
    let statuses;
    // A plan is worth showing only for the day in the box, and until a purge has used it.
    const current = (/** @type {import("./tasks.js").Task} */ { began, request }) =>
      request.before !== undefined && dayOf(request.before) === day.value && Date.now() - Date.parse(began) < dayMillis &&
      !(Date.parse(statuses?.purge.last?.began ?? "") > Date.parse(began));
    const tasks = followTasks(closed, (latest) => {
      statuses = latest;
      const { last } = latest["purge-preview"];
      plan = last?.state === "done" && current(last) ? last.result : undefined;
    });
    day.oninput = tasks.refresh;
    const preview = tasks.panel("purge-preview", {
      starters: () => [el("button", { className: "start" }, t("Preview", "预览"))],
      result: ({ result }) => describe(result),
      outdated: (task) => !current(task),
    });
    const run = tasks.panel("purge", {
      starters: () => [
        button(t("Purge…", "清理…"), () => plan && confirm(plan, closed, run.start), { className: "danger start", disabled: !plan?.tables?.length }),
        !plan && about(t("See the preview first.", "请先预览。")),
      ],
      result: ({ result }) => [purged(result)],
    });
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      preview.start({ before: startOf(day.value).toISOString() });
    };
    poll("/api/admin/pipeline", closed, {
      every: 3000,
      show(/** @type {Snapshot} */ { capacity }) {
        const [record, own] = [capacity?.lastPurge, statuses?.purge.last];
        const startedElsewhere = record && statuses && !(own && (own.state === "running" || Date.parse(own.updated) >= Date.parse(record.began)));
        fill(outage, tasks.failure());
        fill(other, startedElsewhere && describeOther(record));
      },
      fail: (error) => fill(outage, failure(error)),
    });
    root.append(el("div", { className: "stack" }, outage,
      heading(t("Free the source's disk", "释放源库空间"), t("Old messages leave Wildfire's database and stay in the archive. Users keep their history.", "从野火数据库中删除旧消息。它们仍保存在归档中，用户的历史记录不受影响。")),
      el("div", { className: "pair" },
        el("form", { className: "card", onsubmit }, el("h2", {}, t("1. See what would go", "1. 预览将清理的内容")), field(t("Messages sent before", "发送时间早于"), day), preview.element),
        el("section", { className: "card" }, el("h2", {}, t("2. Purge", "2. 执行清理")),
          about(t("It verifies, seals and backs up these messages first, and deletes nothing unless all of that succeeds. It is safe to stop.", "会先对这些消息进行校验、封存和备份，全部成功后才删除。可随时安全停止。")),
          run.element, other)),
      el("section", { id: "deletes", className: "card" },
        heading(t("Bulk deletes by others", "其他来源的批量删除"), t("A purge hides nothing from users; a delete that someone meant does. Either answer can be changed.", "批量清理不会对用户隐藏消息，有意的删除则会。判定可随时更改。")),
        followDeletes(closed))));
  },
};

/** @param {Plan} plan */
function describe(plan) {
  if (!plan.tables?.length) return [notice("plain", t(`The source has no messages from before ${date(plan.before)}.`, `源库中没有 ${date(plan.before)}之前的消息。`))];
  return [
    el("div", { className: "fields" }, figure(number(plan.rows), t("rows would go", "行将被删除")), figure(bytes(plan.freedBytes), t("to be freed, roughly", "预计释放"))),
    el("dl", {},
      fact(t("Message tables now", "消息表当前大小"), bytes(plan.bytes)),
      plan.reusedBytes > 0 && fact(t("Left in the tables for new messages", "留在表中供新消息复用"), bytes(plan.reusedBytes)),
      plan.loggedBytes > 0 && fact(t("Written to the source's log", "写入源库日志"), bytes(plan.loggedBytes)),
      plan.spareBytes > 0 && fact(t("Free disk needed meanwhile", "期间需要的空闲磁盘"), bytes(plan.spareBytes))),
    ...(plan.warnings ?? []).map(({ code, detail, fix }) =>
      el("p", { className: "notice warn" }, ...withCommands(t(sentence(`${detail}: ${fix}`), warningsInChinese[code] ?? `注意：${detail}: ${fix}`)))),
  ];
}

/** @param {PurgeRecord} record */
function purged({ rows, sparedRows, bytesBefore, bytesAfter = 0 }) {
  const spared = sparedRows > 0 ? t(` ${number(sparedRows)} that were written to meanwhile stay until the next purge.`, `另有 ${number(sparedRows)} 行期间被改写，留待下次清理。`) : "";
  return notice("good", t(
    `Purged ${number(rows)} rows. The message tables went from ${bytes(bytesBefore)} to ${bytes(bytesAfter)}.`,
    `已清理 ${number(rows)} 行，消息表从 ${bytes(bytesBefore)} 变为 ${bytes(bytesAfter)}。`) + spared);
}

/** @param {PurgeRecord} record */
function describeOther(record) {
  const unfinished = () => notice("warn", t("It did not finish, and goes on when it is run again.", "清理未完成，再次运行即可继续。") + (record.error ? ` (${record.error})` : ""));
  return el("div", { className: "news" },
    record.state === "running" ? progress(record.step) : record.state === "done" ? purged(record) : unfinished(),
    el("small", {}, t(`Started by the schedule or a command, ${minute(record.began)}`, `由定时任务或命令行于 ${minute(record.began)} 启动`)));
}

/**
 * @param {Plan} plan
 * @param {AbortSignal} closed
 * @param {(body: object) => unknown} start
 */
function confirm({ before, rows }, closed, start) {
  const { body, close } = openDialog(t("Purge the source", "清理源库"), closed);
  const young = Date.now() - Date.parse(before) < youngDays * dayMillis;
  const work = () => {
    close();
    start({ before, young, yes: true });
  };
  body.append(step({ label: t("Purge", "清理"), danger: true, work, leave: close },
    el("p", {}, t(
      `This deletes ${number(rows)} rows from Wildfire's database: the messages sent before ${minute(before)}.`,
      `将从野火数据库中删除 ${number(rows)} 行数据，即 ${minute(before)} 之前发送的消息。`)),
    consent(t("I understand that only the archive and its backups will have them.", "我已了解：此后这些消息只存在于归档及其备份中。")),
    young && consent(t("The date is under a week ago, so nearly every message goes. I mean that.", "该日期距今不足一周，几乎所有消息都会被清理。我确认如此。"))));
}
