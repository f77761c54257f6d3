import { addressOf, go } from "../shell/address.js";
import { card, el, fact, failure, fill } from "../shell/dom.js";
import { bytes, number, t } from "../shell/language.js";
import { loading } from "../shell/states.js";
import { followDeletes } from "./deletes.js";
import { banner, causes, verdict } from "./health.js";
import { poll } from "./poll.js";
import { followTasks } from "./tasks.js";
import { upkeep } from "./upkeep.js";
import { ago, button, date, figure, minute } from "./words.js";

/** @import { Snapshot, Trouble } from "./snapshot.js" */

/** @type {import("../screens.js").Screen} */
export const home = {
  id: "home",
  title: () => t("Overview", "概览"),
  icon: "home",
  role: "operator",
  open(root, closed) {
    const [headline, outage, troubles] = [el("div", {}, loading()), el("div", { id: "outage" }), el("div", { id: "troubles", className: "stack" })];
    const holdings = [el("div", { id: "archived" }), el("div", { id: "disk" }), el("div", { id: "releasable" })];
    const tasks = followTasks(closed);
    const chores = upkeep(tasks, closed);
    const suspects = el("div", { id: "suspects" });
    const live = el("div", { className: "stack" }, headline, troubles, suspects, el("div", { className: "trio" }, ...holdings, ...chores.cards));
    root.append(el("div", { className: "stack" }, outage, live));

    let stopFollowing = new AbortController();
    stopFollowing.abort();
    /**
     * The list of deletes costs more to read than the trouble that tells of it.
     * @param {boolean} any
     */
    function showSuspects(any) {
      if (any !== stopFollowing.signal.aborted) return;
      stopFollowing.abort();
      if (!any) return suspects.querySelector("fieldset")?.remove();
      stopFollowing = new AbortController();
      suspects.replaceChildren(followDeletes(AbortSignal.any([closed, stopFollowing.signal]), { onlySuspected: true }));
    }

    poll("/api/admin/seals", closed, { every: 3000, show: chores.showSeals, fail: () => chores.showSeals() });
    poll("/api/admin/pipeline", closed, {
      every: 2000,
      show(/** @type {Snapshot} */ snapshot) {
        const isSuspect = (/** @type {Trouble} */ { code }) => code === "suspected_purge";
        const shown = causes(snapshot);
        fill(outage, !shown.some(({ code }) => code === "server_down") && tasks.failure());
        live.classList.remove("stale");
        fill(headline, verdict(snapshot));
        fill(troubles, ...shown.filter((trouble) => !isSuspect(trouble)).map((trouble) => banner(trouble, remedy(trouble, chores))));
        showSuspects(shown.some(isSuspect));
        [archived, disk, releasable].forEach((draw, i) => fill(holdings[i], draw(snapshot)));
        chores.showSnapshot(snapshot);
      },
      fail(error) {
        headline.querySelector(".loading")?.remove();
        fill(outage, failure(error));
        live.classList.add("stale");
      },
    });
  },
};

/**
 * @param {Trouble} trouble
 * @param {ReturnType<typeof upkeep>} chores
 */
function remedy({ code, values: { from, to } = {} }, chores) {
  const see = (/** @type {string} */ text, /** @type {string} */ screen) => button(text, () => go(addressOf(screen)));
  switch (code) {
    case "verify_differences":
    case "source_gap":
    case "stream_gap":
      return button(t("Verify and repair", "校验并修复"), () => chores.verify({ from, to, repair: true }), { value: `${from} ${to}` });
    case "seals_differ":
      return button(t("Check and repair", "核查并修复"), () => chores.check({ repair: true }));
    case "backup_overdue":
      return button(t("Back up now", "立即备份"), () => chores.backup());
    case "dead_letters":
      return see(t("See them", "查看死信"), "dead-letters");
    case "lagging":
    case "log_headroom":
    case "server_down":
    case "stage_retrying":
      return see(t("See the pipeline", "查看管道"), "pipeline");
    default:
      return undefined;
  }
}

const unreadable = () => figure("–", t("cannot be read just now", "暂时无法读取"));

/** @param {Snapshot} snapshot */
function archived({ capacity, files }) {
  const title = t("Archived", "已归档");
  if (capacity?.messages === undefined) return card(title, capacity ? figure("–", t("not counted yet", "尚未统计")) : unreadable());
  const { messages, counted, oldest, messagesPerDay = 0 } = capacity;
  return card(title, figure(number(messages), oldest ? t(`messages since ${date(oldest)}`, `条消息，始于 ${date(oldest)}`) : t("messages", "条消息")), el("dl", {},
    fact(t("Size", "占用空间"), bytes(capacity.bytes ?? 0)),
    fact(t("New messages a day", "每日新增消息"), number(Math.round(messagesPerDay))),
    files && fact(t("Files", "文件"), `${number(files.kept)} · ${bytes(files.keptBytes)}`),
    files && files.waiting > 0 && fact(t("Files to copy", "待复制文件"), number(files.waiting)),
    counted && fact(t("Counted", "统计于"), ago(counted))));
}

/** @param {number} days */
function lifetime(days) {
  if (days > 3653) return t("Over 10 years", "10 年以上");
  return days > 730 ? t(`${number(days / 365.25)} years`, `${number(days / 365.25)} 年`) : t(`${Math.floor(days)} days`, `${Math.floor(days)} 天`);
}

/**
 * Of a cluster, it shows the disk that fills first.
 * @param {Snapshot} snapshot
 */
function disk({ disks = [] }) {
  const title = t("Disk", "磁盘");
  const [worst] = disks.toSorted((a, b) => (a.daysLeft ?? Infinity) - (b.daysLeft ?? Infinity) || a.freeBytes - b.freeBytes);
  if (!worst) return card(title, unreadable());
  const { server, totalBytes, freeBytes, reserveBytes, daysLeft } = worst;
  const full = freeBytes <= reserveBytes;
  return card(title,
    full ? figure(t("Full", "已满"), t("archiving waits for space", "归档正在等待空间"))
      : daysLeft === undefined ? figure(bytes(freeBytes), t("free, and not seen to be filling", "可用，目前未见增长"))
        : figure(lifetime(daysLeft), t("left at the present rate", "按当前速度还可使用")),
    el("progress", { max: 100, value: Math.round(100 * (1 - freeBytes / totalBytes)), ariaLabel: t("Used", "已用") }),
    el("dl", {},
      fact(t("Free", "可用"), `${bytes(freeBytes)} / ${bytes(totalBytes)}`),
      fact(t("Kept in reserve", "预留"), bytes(reserveBytes)),
      server && fact(t("Server", "服务器"), server)));
}

/** @param {Snapshot} snapshot */
function releasable({ capacity, troubleDetails }) {
  const title = t("Safe to purge", "可安全清理");
  if (!capacity) return card(title, unreadable());
  const { safeToPurgeBefore: before, lastPurge } = capacity;
  const failing = troubleDetails.some(({ stage, severity }) => stage === "clickhouse" && severity === "failure");
  const states = { running: t("running", "进行中"), stopped: t("failed", "失败"), interrupted: t("interrupted", "已中断") };
  return card(title,
    before
      ? figure(t(`Before ${date(before)}`, `${date(before)}之前`), t("verified, and free to leave the source", "的消息已校验，可从源库删除"))
      : failing ? figure(t("Nothing", "暂无"), t("while the archive has a failure", "归档存在故障，请勿清理"))
        : figure(t("Nothing yet", "暂无"), t("A purge verifies before it deletes.", "清理会先校验，再删除。")),
    el("dl", {}, fact(t("Last purge", "最近一次清理"), !lastPurge ? t("never", "从未") : lastPurge.state === "done" ? minute(lastPurge.updated) : states[lastPurge.state])),
    el("div", { className: "toolbar" }, el("a", { className: "link", href: addressOf("purge") }, t("Free the source's disk →", "释放源库空间 →"))));
}
