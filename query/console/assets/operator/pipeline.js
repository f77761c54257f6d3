import { call } from "../shell/api.js";
import { badge, card, el, empty, fact, failure, fill, notice, table } from "../shell/dom.js";
import { flow } from "./flow.js";
import { dateTime, number, span, t } from "../shell/language.js";
import { named } from "./snapshot.js";
import { lagCard, remember, throughputCard } from "./trends.js";

/** @import { Snapshot, Trouble } from "./snapshot.js" */

const pollMillis = 1000;
const patienceMillis = 10_000;
const slowMillis = 15_000;

/** @type {import("../screens.js").Screen} */
export const pipeline = {
  id: "pipeline",
  title: () => t("Pipeline", "管道"),
  icon: "pulse",
  role: "operator",
  async open(root, closed) {
    const [headline, steps, charts, details] = ["headline", "", "pair", "pair"].map((className) => el("div", { className }));
    const troubles = el("div", { id: "troubles" });
    const live = el("div", { className: "stack" }, headline, steps, charts, details);
    root.append(troubles, live);
    while (!closed.aborted) {
      try {
        /** @type {Snapshot} */
        const snapshot = await call("/api/admin/pipeline", { signal: AbortSignal.any([closed, AbortSignal.timeout(patienceMillis)]) });
        remember(snapshot);
        fill(troubles, ...snapshot.troubleDetails.map(banner));
        fill(headline, verdict(snapshot), el("span", { className: "muted" }, dateTime(snapshot.at)));
        fill(steps, flow(snapshot));
        fill(charts, lagCard(), throughputCard(snapshot));
        const checks = [backfillCard(snapshot), verifyCard(snapshot)];
        if (named(snapshot.servers, "stream")) fill(details, partitionsCard(snapshot), el("div", { className: "stack" }, ...checks));
        else fill(details, ...checks);
        live.classList.remove("stale");
      } catch (error) {
        fill(troubles, failure(error));
        live.classList.add("stale");
      }
      await new Promise((resume) => setTimeout(resume, pollMillis));
    }
  },
};

/** @param {Trouble} trouble */
const toneOf = ({ severity }) => (severity === "failure" ? "bad" : "warn");

/** @param {Trouble} trouble */
function banner(trouble) {
  const stages = { source: t("Source", "源库"), ingest: t("Ingest", "采集"), stream: t("Stream", "消息流"), sink: t("Sink", "入库"), clickhouse: "ClickHouse" };
  return notice(toneOf(trouble), `${stages[trouble.stage]} · ${trouble.message}. ${t("Remedy: ", "处理办法：")}${trouble.remedy}.`);
}

/** @param {Snapshot} snapshot */
function verdict({ troubleDetails, lagMs, backfillLeft }) {
  /** @type {(tone: import("../shell/dom.js").Tone, text: string) => HTMLElement} */
  const say = (tone, text) => el("h2", { id: "verdict", className: tone }, text);
  // Failures come first.
  if (troubleDetails.length > 0) return say(toneOf(troubleDetails[0]), t("The pipeline needs attention", "管道需要处理"));
  if (lagMs === undefined) return say("plain", t("Nothing is archived yet", "尚未归档任何数据"));
  if (lagMs >= slowMillis) return say("warn", t(`The archive is ${span(lagMs)} behind`, `归档落后 ${span(lagMs)}`));
  if (backfillLeft) return say("good", t("New messages are archived while history is copied", "新消息已归档，历史消息回填中"));
  return say("good", t("The archive is up to date", "归档已是最新"));
}

const unreadable = () => empty(t("ClickHouse does not answer.", "ClickHouse 无响应。"));

/** @param {Snapshot} snapshot */
function partitionsCard({ partitions }) {
  const title = t("Partitions", "分区");
  if (partitions.length === 0) return card(title, empty(t("The stream does not answer.", "消息流无响应。")));
  const headings = [t("Partition", "分区"), t("End offset", "末尾位点"), t("Archived to", "已归档位点"), t("Waiting", "待归档"), t("Lag", "延迟")];
  const rows = partitions.map((p) => [String(p.partition), number(p.endOffset), number(p.nextOffset), number(p.lagRecords), span(p.lagMs)]);
  return card(title, el("div", { className: "figures" }, table(headings, rows)));
}

/** @param {Snapshot} snapshot */
function backfillCard({ backfillLeft, deadLetters }) {
  const title = t("Backfill", "历史回填");
  if (deadLetters === undefined) return card(title, unreadable());
  if (backfillLeft === undefined) return card(title, empty(t("Not started.", "尚未开始。")));
  const percent = Math.floor(100 * (1 - backfillLeft));
  const text = backfillLeft === 0 ? t("Nothing is left to copy", "没有待复制的历史消息") : t(`About ${percent}% copied`, `已复制约 ${percent}%`);
  return card(title, el("progress", { max: 100, value: percent, ariaLabel: title }), el("p", { id: "backfill", className: "muted" }, text));
}

/** @param {Snapshot} snapshot */
function verifyCard({ verify, deadLetters, openDifferences }) {
  const title = t("Last verify", "最近一次校验");
  if (deadLetters === undefined) return card(title, unreadable());
  if (!verify) return card(title, empty(t("None yet. Run wfarchive verify.", "尚未校验。请运行 wfarchive verify。")));
  const result = card(title, el("dl", { id: "verify" },
    fact(t("Finished", "完成时间"), dateTime(verify.finished)),
    fact(t("Rows compared", "已比对行数"), number(verify.rows)),
    fact(t("Missing / differing / repaired", "缺失 / 不一致 / 已修复"), [verify.missing, verify.differing, verify.repaired].map(number).join(" / ")),
    fact(t("Only in the archive", "仅存于归档"), (verify.roughlyCounted ? "≤ " : "") + number(verify.onlyArchived))));
  result.firstElementChild?.append(verifyBadge(verify.rows, openDifferences));
  return result;
}

/**
 * @param {number} compared The rows of the last run.
 * @param {number} [open] The differences left by all runs.
 */
function verifyBadge(compared, open) {
  if (open) return badge("bad", t(`${number(open)} left to repair`, `${number(open)} 处差异待修复`));
  if (compared === 0) return badge("warn", t("compared nothing", "未比对任何数据"));
  return badge("good", t("no differences left", "无遗留差异"));
}
