// Whether all is well, and if not, which stage is at fault and what to do.
import { el } from "../shell/dom.js";
import { locale, span, t } from "../shell/language.js";
import { sentence } from "../shell/refusals.js";
import { named } from "./snapshot.js";
import { troublesInChinese } from "./troubles-zh.js";
import { stageNames, withCommands } from "./words.js";

/** @import { Child, Tone } from "../shell/dom.js" */
/** @import { Snapshot, Trouble } from "./snapshot.js" */

const slowMillis = 15_000;

/** Their English has no more to tell than their Chinese. */
const toldInFull = new Set([
  "stage_stopped", "no_sink", "lagging", "log_headroom", "disk_low", "dead_letters", "verify_differences", "rows_lost", "suspected_purge",
  "decisions_not_copied", "import_missing", "seals_differ", "backup_overdue", "backup_lacks_files",
]);

/** @param {Trouble} trouble */
const toneOf = ({ severity }) => (severity === "failure" ? "bad" : "warn");

/**
 * An ingest that waits while all after it answers is waiting for the source.
 * @param {Snapshot} snapshot
 */
export const sourceIsSilent = ({ servers, stages }) =>
  named(servers, "source")?.up === false ||
  (!named(servers, "source") && named(stages, "ingest")?.state === "retrying" && servers.every((server) => server.up));

/**
 * Leaves out the waiting and the lag that an outage explains.
 * @param {Snapshot} snapshot
 */
export function causes({ troubleDetails }) {
  const has = (/** @type {string} */ code) => troubleDetails.some((trouble) => trouble.code === code);
  const explained = has("server_down") ? ["stage_retrying", "lagging"] : has("stage_retrying") ? ["lagging"] : [];
  return troubleDetails.filter(({ code }) => !explained.includes(code));
}

/**
 * @param {Trouble} trouble
 * @param {Child} [action] What the console can do about it.
 */
export function banner(trouble, action) {
  const { code, message, values = {} } = trouble;
  const stage = stageNames()[trouble.stage];
  const translated = locale() !== "en" && Object.hasOwn(troublesInChinese, code);
  const [what, remedy] = translated ? troublesInChinese[code](values, stage) : [sentence(message), sentence(trouble.remedy)];
  // A cause may quote another server, in that server's words.
  const cause = translated && !toldInFull.has(code) && (values.error ?? `${message}: ${trouble.remedy}`);
  return el("div", { className: `trouble ${toneOf(trouble)}` },
    el("div", {},
      el("p", {}, el("span", { className: "badge" }, stage), el("b", {}, ...withCommands(what))),
      el("p", {}, ...withCommands(remedy)),
      cause && el("small", {}, "原因：", ...withCommands(cause))),
    action);
}

/** @param {Snapshot} snapshot */
export function verdict(snapshot) {
  const [tone, title, detail] = judge(snapshot);
  return el("div", { className: `verdict ${tone}` }, el("h2", { id: "verdict" }, title), detail && el("p", { className: "muted" }, ...withCommands(detail)));
}

/**
 * @param {Snapshot} snapshot
 * @returns {[Tone, string, string?]}
 */
function judge(snapshot) {
  const { lagMs, backfillLeft, stages, troubleDetails } = snapshot;
  const behind = lagMs !== undefined && lagMs >= slowMillis && t(`The archive is ${span(lagMs)} behind`, `归档落后 ${span(lagMs)}`);
  // Failures come first.
  const [worst] = causes(snapshot);
  if (sourceIsSilent(snapshot)) {
    const advice = t("Start it, or mend the network to it. Archiving then goes on from where it stopped.", "请启动源库或恢复网络，归档随后会从中断处继续。");
    return ["bad", t("The source does not answer", "源库无响应"), advice];
  }
  if (worst) {
    const stage = stageNames()[worst.stage];
    const flowing = lagMs !== undefined && !troubleDetails.some(({ code }) => code === "server_down") && stages.every(({ state }) => state === "active");
    const detail = behind ? behind + t(".", "。") : flowing ? t("New messages are still being archived.", "新消息仍在正常归档。") : undefined;
    return [toneOf(worst), t(`${stage} needs attention`, `${stage}${worst.stage === "clickhouse" ? " " : ""}需要处理`), detail];
  }
  if (lagMs === undefined) return ["plain", t("Nothing is archived yet", "尚未归档任何数据"), t("Start `wfarchive run`, or ingest and a sink.", "请启动 `wfarchive run`，或分别启动采集和入库。")];
  if (behind) return ["warn", behind, slowStage(snapshot)];
  if (!backfillLeft) return ["good", t("The archive is up to date", "归档已是最新"), t("Nothing needs your attention.", "一切正常，无需处理。")];
  const percent = Math.floor(100 * (1 - backfillLeft));
  return ["good", t("New messages are archived while history is copied", "新消息已归档，历史消息回填中"), t(`About ${percent}% is copied.`, `已复制约 ${percent}%。`)];
}

/** @param {Snapshot} snapshot */
function slowStage({ stages }) {
  if ((named(stages, "ingest")?.lagMs ?? 0) >= slowMillis) {
    return t("Ingest is behind the source. Check that it is running; if it is, it is catching up.", "采集落后于源库。请确认采集进程正在运行；若在运行，则它正在追赶。");
  }
  if (named(stages, "sink")?.state === "active") return t("The sink is catching up.", "入库正在追赶。");
  return t("The sink is storing nothing. Start `wfarchive sink`, or see its log.", "入库没有进展。请启动 `wfarchive sink`，或查看其日志。");
}
