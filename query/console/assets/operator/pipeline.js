import { card, el, empty, failure, fill, table } from "../shell/dom.js";
import { dateTime, number, span, t } from "../shell/language.js";
import { loading } from "../shell/states.js";
import { flow } from "./flow.js";
import { banner, causes, verdict } from "./health.js";
import { poll } from "./poll.js";
import { named } from "./snapshot.js";
import { lagCard, remember, throughputCard } from "./trends.js";

/** @import { Snapshot } from "./snapshot.js" */

/** @type {import("../screens.js").Screen} */
export const pipeline = {
  id: "pipeline",
  title: () => t("Pipeline", "管道"),
  icon: "pulse",
  role: "operator",
  open(root, closed) {
    const [headline, troubles, steps, charts, details] = ["headline", "stack", "", "pair", "pair"].map((className) => el("div", { className }));
    const outage = el("div", { id: "outage" }, loading());
    const live = el("div", { className: "stack" }, headline, troubles, steps, charts, details);
    root.append(el("div", { className: "stack" }, outage, live));
    poll("/api/admin/pipeline", closed, {
      every: 1000,
      show(/** @type {Snapshot} */ snapshot) {
        remember(snapshot);
        fill(outage);
        fill(headline, verdict(snapshot), el("span", { className: "muted" }, dateTime(snapshot.at)));
        fill(troubles, ...causes(snapshot).map((trouble) => banner(trouble)));
        fill(steps, flow(snapshot));
        fill(charts, lagCard(), throughputCard(snapshot));
        fill(details, named(snapshot.servers, "stream") && partitionsCard(snapshot), backfillCard(snapshot));
        live.classList.remove("stale");
      },
      fail(error) {
        fill(outage, failure(error));
        live.classList.add("stale");
      },
    });
  },
};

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
