import { chart } from "./chart.js";
import { card, empty } from "../shell/dom.js";
import { number, span, t } from "../shell/language.js";
import { named, offsets } from "./snapshot.js";

/** @import { Snapshot } from "./snapshot.js" */
/** @typedef {(snapshot: Snapshot) => number | undefined} Measure */

const keptMillis = 10 * 60_000;
/** Positions are saved once a second, so a rate over less would jump about. */
const rateMillis = 4000;
/** No line is drawn across a longer pause, as when another tab was open. */
const pauseMillis = 10_000;

/** @type {{ time: number, snapshot?: Snapshot }[]} */
let samples = [];

/** @param {Snapshot} snapshot */
export function remember(snapshot) {
  const time = Date.parse(snapshot.at);
  const last = samples.at(-1)?.time ?? time;
  samples = samples.filter((sample) => sample.time < time && sample.time > time - keptMillis);
  if (samples.length > 0 && time - last > pauseMillis) samples.push({ time: time - 1 });
  samples.push({ time, snapshot });
}

const times = () => samples.map(({ time }) => time);

/** @param {Measure} measure */
const levels = (measure) => samples.map(({ snapshot }) => snapshot && measure(snapshot));

/**
 * Turns a counter into its rise a second. A counter that fell was restarted.
 * @param {Measure} counter
 */
function rates(counter) {
  const counts = levels(counter);
  let from = 0;
  return counts.map((count, i) => {
    if (counts[i - 1] === undefined) from = i;
    while (from < i - 1 && samples[i].time - samples[from + 1].time >= rateMillis) from++;
    const before = counts[from];
    if (count === undefined || before === undefined || from === i || count < before) return undefined;
    return Math.round((1000 * (count - before)) / (samples[i].time - samples[from].time));
  });
}

export const lagCard = () =>
  card(t("Lag behind the source", "相对源库的延迟"), chart(times(), [
    { name: t("Archive", "归档"), values: levels((snapshot) => snapshot.lagMs) },
    { name: t("Ingest", "采集"), values: levels((snapshot) => named(snapshot.stages, "ingest")?.lagMs) },
  ], span, 4000));

/**
 * Only the process that runs a stage counts its rows. Others see the stream's records.
 * @param {Snapshot} latest
 */
export function throughputCard(latest) {
  /** @type {(stage: string) => Measure} */
  const rows = (stage) => (snapshot) => named(snapshot.stages, stage)?.counts?.rows;
  /** @type {(field: "endOffset" | "nextOffset") => Measure} */
  const records = (field) => (snapshot) => offsets(snapshot, field);
  const local = rows("ingest")(latest) !== undefined;
  const title = local ? t("Rows a second", "每秒行数") : t("Stream records a second", "每秒消息流记录数");
  if (!local && !named(latest.servers, "stream")) {
    return card(title, empty(t("Set WFARCHIVE_STREAM_URL on this node to see throughput.", "在此节点设置 WFARCHIVE_STREAM_URL 后可查看吞吐量。")));
  }
  return card(title, chart(times(), [
    { name: t("Archived", "已归档"), values: rates(local ? rows("sink") : records("nextOffset")) },
    { name: t("Ingested", "已采集"), values: rates(local ? rows("ingest") : records("endOffset")) },
  ], number, 10));
}
