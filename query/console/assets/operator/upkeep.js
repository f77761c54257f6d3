// When the archive was last verified, checked and backed up, and the way to do each now.
import { between, dayInput } from "../shell/days.js";
import { openDialog } from "../shell/dialog.js";
import { badge, el, fact, field, fill, notice, table } from "../shell/dom.js";
import { bytes, number, t } from "../shell/language.js";
import { about, ago, button, date, minute } from "./words.js";

/** @import { Child } from "../shell/dom.js" */
/** @import { Seals, Snapshot } from "./snapshot.js" */
/** @import { Task, followTasks } from "./tasks.js" */
/** @typedef {{ kind: "missing" | "altered" | "added", table: string, place: string }} Difference */

/**
 * @param {ReturnType<typeof followTasks>} tasks
 * @param {AbortSignal} closed
 */
export function upkeep(tasks, closed) {
  /**
   * @param {"verify" | "check" | "backup"} kind
   * @param {string} title
   * @param {string} purpose
   * @param {Parameters<typeof tasks.panel>[1]} parts
   */
  function chore(kind, title, purpose, parts) {
    const [state, facts] = [el("span"), el("div", { id: kind })];
    let lastDone = "";
    // A task's end is no news once the same has been done again, some other way.
    const { element, start } = tasks.panel(kind, { ...parts, outdated: (task) => Date.parse(lastDone) > Date.parse(task.updated) });
    /** @type {(status: Child, when: string | undefined, ...rows: Child[]) => void} */
    const show = (status, when, ...rows) => {
      lastDone = when ?? "";
      fill(state, status);
      fill(facts, el("p", { className: "figure", title: when ? minute(when) : "" }, when ? ago(when) : status ? t("Never", "从未") : "–"), el("dl", {}, ...rows));
    };
    return { card: el("section", { className: "card chore" }, el("h2", {}, title, state), facts, about(purpose), element), show, start };
  }

  /**
   * @param {"verify" | "check"} kind
   * @param {string} title
   * @param {string} purpose
   * @param {string} repairs
   * @param {(result: any) => HTMLElement} outcome
   */
  function comparison(kind, title, purpose, repairs, outcome) {
    const made = chore(kind, title, purpose, {
      starters: () => [
        button(t(`${title} now`, `立即${title}`), () => made.start(), { className: "start" }),
        button(t("Dates or repair…", "指定日期或修复…"), () => askComparison(title, repairs, closed, made.start), { className: "quiet options-of" }),
      ],
      result: (task) => [outcome(task.result), dates(task), listed(task.result.differences, closed)],
    });
    return made;
  }

  const verify = comparison("verify", t("Verify", "校验"), t("Compares the archive with the source, row by row.", "将归档与源库逐行比对。"),
    t("Repair: copy what is missing or different from the source", "同时修复：从源库补回缺失或不一致的数据"), verified);
  const check = comparison("check", t("Check", "核查"), t("Compares the archive with its seals, to show any tampering.", "将归档与封存记录核对，可发现篡改。"),
    t("Repair: bring back what was sealed, from a backup or the stream", "同时修复：从备份或消息流找回已封存的数据"), checked);
  const backup = chore("backup", t("Backup", "备份"), t("Once the source is purged, the archive is the only copy.", "源库清理之后，归档就是唯一的副本。"), {
    starters: () => [button(t("Back up now", "立即备份"), () => backup.start(), { className: "start" })],
    result: ({ result }) => [
      result.ofDamage || result.filesLost
        ? notice("warn", t("Backed up, but the archive lacks rows or files.", "已备份，但归档本身缺少数据或文件。"))
        : notice("good", t(`Backed up ${bytes(result.bytes)}.`, `已备份 ${bytes(result.bytes)}。`)),
    ],
  });

  /** @param {Snapshot} snapshot */
  function showSnapshot({ verify: last, openDifferences, backups, troubleDetails }) {
    const failing = troubleDetails.some(({ code }) => code.startsWith("backup_"));
    verify.show(openDifferences !== undefined && verifyBadge(last?.rows, openDifferences), last?.finished,
      last && fact(t("Rows compared", "已比对行数"), number(last.rows + last.entries)));
    backup.show(backups && backupBadge(backups, failing), backups?.last?.began,
      backups?.oldest && fact(t("Kept", "现有备份"), t(`${backups.count}, since ${date(backups.oldest)}`, `${backups.count} 份，始于 ${date(backups.oldest)}`)));
  }

  /** @param {Seals} [seals] */
  const showSeals = (seals) =>
    check.show(seals && checkBadge(seals), seals?.checked.finishedAt, seals?.checked.finishedAt && fact(t("Rows checked", "已核查行数"), number(seals.checked.rows)));

  return { cards: [verify.card, check.card, backup.card], verify: verify.start, check: check.start, backup: backup.start, showSnapshot, showSeals };
}

const leftToRepair = (/** @type {number} */ count) => badge("bad", t(`${number(count)} left to repair`, `${number(count)} 处差异待修复`));

/**
 * @param {number | undefined} compared The rows of the last run.
 * @param {number} open The differences left by all runs.
 */
function verifyBadge(compared, open) {
  if (open) return leftToRepair(open);
  if (compared === undefined) return badge("plain", t("not yet", "尚未校验"));
  if (compared === 0) return badge("warn", t("compared nothing", "未比对任何数据"));
  return badge("good", t("no differences left", "无遗留差异"));
}

/** @param {Seals} seals */
function checkBadge({ publicKey, checked: { finishedAt, open = {} } }) {
  const left = Object.values(open).reduce((sum, { count }) => sum + count, 0);
  if (left) return leftToRepair(left);
  if (finishedAt) return badge("good", t("as sealed", "与封存一致"));
  return publicKey ? badge("plain", t("not yet", "尚未核查")) : badge("warn", t("no key", "未设置密钥"));
}

/**
 * @param {NonNullable<Snapshot["backups"]>} backups
 * @param {boolean} failing
 */
function backupBadge({ place, last }, failing) {
  if (!place) return badge("warn", t("not set up", "未配置"));
  if (failing) return badge("warn", t("needs attention", "需要处理"));
  return last ? badge("good", t("daily", "每日自动")) : badge("plain", t("not yet", "尚未备份"));
}

/** @param {Record<"rows" | "entries" | "missing" | "differing" | "repaired" | "lost", number>} result */
function verified({ rows, entries, missing, differing, repaired, lost }) {
  const [compared, left] = [number(rows + entries), missing + differing - repaired + lost];
  if (missing + differing + lost === 0) {
    if (rows === 0) return notice("warn", t("The source has no messages of these dates, so none was verified.", "源库中没有这些日期的消息，因此未校验任何消息。"));
    return notice("good", t(`All ${compared} rows match.`, `${compared} 行数据全部一致。`));
  }
  const gone = lost > 0 ? t(` Up to ${number(lost)} have left the source unrepaired.`, `另有至多 ${number(lost)} 行未及修复就已不在源库中。`) : "";
  return notice(left > 0 ? "bad" : "good", t(
    `Of ${compared} rows: ${number(missing)} missing, ${number(differing)} different, ${number(repaired)} repaired.`,
    `比对 ${compared} 行：缺失 ${number(missing)}，不一致 ${number(differing)}，已修复 ${number(repaired)}。`) + gone);
}

/** @param {Record<"rows" | "files" | "missing" | "altered" | "added" | "left", number>} result */
function checked({ rows, files, missing, altered, added, left }) {
  if (missing + altered + added === 0) {
    if (rows + files === 0) return notice("warn", t("Nothing is sealed for these dates, so nothing was checked.", "这些日期没有已封存的数据，因此未核查任何数据。"));
    const andFiles = files > 0 ? t(` and ${number(files)} files`, `和 ${number(files)} 个文件`) : "";
    return notice("good", t(`All ${number(rows)} rows${andFiles} are as sealed.`, `${number(rows)} 行数据${andFiles}均与封存一致。`));
  }
  return notice(left > 0 ? "bad" : "good", t(
    `${number(missing)} missing, ${number(altered)} altered, ${number(added)} added; ${number(left)} left to repair.`,
    `缺失 ${number(missing)}，被改动 ${number(altered)}，被添加 ${number(added)}；尚有 ${number(left)} 处未修复。`));
}

/** @param {Task} task */
function dates({ request: { from, to } }) {
  const range = `${from ? date(from) : "…"} – ${to ? date(Date.parse(to) - 1) : "…"}`;
  return (from ?? to) && el("small", {}, t(`Only messages of ${range}`, `仅限 ${range} 的消息`));
}

/**
 * @param {Difference[] | undefined} differences
 * @param {AbortSignal} closed
 */
function listed(differences, closed) {
  const kinds = { missing: t("Missing", "缺失"), altered: t("Different", "不一致"), added: t("Added", "被添加") };
  const title = t("The first differences", "最先发现的差异");
  return differences && button(title, () => openDialog(title, closed).body.append(
    table([t("Finding", "问题"), t("Table", "数据表"), t("Message id or place", "消息 ID 或位置")], differences.map((d) => [kinds[d.kind], d.table, el("code", {}, d.place)])),
    about(t("The command of the same name lists them all.", "同名命令可列出全部差异。"))), { className: "quiet listed", value: JSON.stringify(differences) });
}

/**
 * @param {string} title
 * @param {string} repairs
 * @param {AbortSignal} closed
 * @param {(body: object) => unknown} start
 */
function askComparison(title, repairs, closed, start) {
  const { body, close } = openDialog(title, closed);
  const [first, last, repair] = [dayInput("first-day"), dayInput("last-day"), el("input", { id: "repair", type: "checkbox" })];
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    close();
    start({ ...between(first.value, last.value), repair: repair.checked });
  };
  body.append(el("form", { className: "stack", onsubmit },
    el("div", { className: "fields" }, field(t("First day", "开始日期"), first), field(t("Last day", "结束日期"), last)),
    about(t("Leave both empty for all messages. Chat and archiving go on meanwhile.", "两项都留空表示全部消息。期间聊天和归档照常进行。")),
    el("label", { className: "choice" }, repair, repairs),
    el("div", { className: "actions" }, el("button", { className: "primary" }, t("Start", "开始")))));
}
