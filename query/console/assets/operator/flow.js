import { badge, el, fact } from "../shell/dom.js";
import { clock, number, span, t } from "../shell/language.js";
import { sourceIsSilent } from "./health.js";
import { named } from "./snapshot.js";

/** @import { Child, Tone } from "../shell/dom.js" */
/** @import { Snapshot, Stage } from "./snapshot.js" */

/** @type {Record<Stage["state"], [Tone, string]>} */
const states = {
  active: ["good", "运行中"],
  standby: ["plain", "备用"],
  idle: ["plain", "空闲"],
  behind: ["warn", "落后"],
  stalled: ["warn", "停滞"],
  retrying: ["warn", "重试中"],
  halted: ["bad", "已中止"],
  stopped: ["bad", "已停止"],
};

/**
 * Draws the way of a message, from the source to the archive.
 * @param {Snapshot} snapshot
 */
export function flow(snapshot) {
  /** @param {string} name */
  const server = (name) => {
    const found = named(snapshot.servers, name);
    return found && (found.up ? badge("good", t("up", "正常")) : badge("bad", t("down", "不可用")));
  };
  /** @param {string} name */
  const headroom = (name) => {
    const log = named(snapshot.logs, name);
    return log && fact(t("Headroom", "保留余量"), span(log.headroomMs));
  };
  const ingestLag = named(snapshot.stages, "ingest")?.lagMs;
  const readThrough = ingestLag === undefined ? undefined : Date.parse(snapshot.at) - ingestLag;
  return el("ol", { className: "flow" },
    step("source", t("Source", "源库"), sourceIsSilent(snapshot) ? badge("bad", t("down", "不可用")) : server("source"), clock(readThrough), t("log read up to", "日志已读至"), headroom("source")),
    stage("ingest", t("Ingest", "采集"), snapshot),
    server("stream") && step("stream", t("Stream", "消息流"), server("stream"), number(snapshot.lagRecords), t("records waiting", "条记录待归档"), headroom("stream")),
    stage("sink", t("Sink", "入库"), snapshot),
    step("archive", "ClickHouse", server("clickhouse"), number(snapshot.deadLetters), t("dead letters", "条死信")));
}

/**
 * @param {string} name
 * @param {string} title
 * @param {Snapshot} snapshot
 */
function stage(name, title, snapshot) {
  const { state, lagMs, counts } = named(snapshot.stages, name) ?? {};
  const status = state ? badge(states[state][0], t(state, states[state][1])) : badge("plain", t("unknown", "未知"));
  return step(name, title, status, span(lagMs), t("behind the source", "落后于源库"),
    counts && fact(t("Rows", "行数"), number(counts.rows)),
    counts && fact(t("Errors", "错误"), number(counts.errors)));
}

/**
 * @param {string} id
 * @param {string} title
 * @param {Child} status
 * @param {string} figure
 * @param {string} caption
 * @param {Child[]} facts
 */
const step = (id, title, status, figure, caption, ...facts) =>
  el("li", { id, className: "card" },
    el("h2", {}, title, status),
    el("p", { className: "figure" }, figure),
    el("p", { className: "muted" }, caption),
    el("dl", {}, ...facts));
