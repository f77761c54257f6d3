// What the operator's screens share in how they say things.
import { el } from "../shell/dom.js";
import { locale, t } from "../shell/language.js";

/** @returns {Record<import("./snapshot.js").Trouble["stage"], string>} */
export const stageNames = () => ({
  source: t("Source", "源库"), ingest: t("Ingest", "采集"), stream: t("Stream", "消息流"), sink: t("Sink", "入库"), clickhouse: "ClickHouse",
});

/** @param {string | number} time */
export const date = (time) => new Date(time).toLocaleDateString(locale(), { dateStyle: "medium" });

/** @param {string | number} time */
export const minute = (time) => new Date(time).toLocaleString(locale(), { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  const relative = new Intl.RelativeTimeFormat(locale());
  if (minutes < 1) return t("Just now", "刚刚");
  if (minutes < 60) return relative.format(-minutes, "minute");
  if (minutes < 48 * 60) return relative.format(-Math.floor(minutes / 60), "hour");
  return relative.format(-Math.floor(minutes / 1440), "day");
}

/**
 * Shows what stands between backquotes as a command.
 * @param {string} text
 */
export const withCommands = (text) => text.split("`").map((part, i) => (i % 2 ? el("code", {}, part) : part));

/** @param {string} text */
export const about = (text) => el("p", { className: "muted" }, ...withCommands(text));

/**
 * @param {string} value
 * @param {string} caption
 */
export const figure = (value, caption) => el("div", {}, el("p", { className: "figure" }, value), el("p", { className: "muted" }, caption));

/**
 * @param {string} text
 * @param {() => unknown} onclick
 * @param {Partial<HTMLButtonElement>} [properties]
 */
export const button = (text, onclick, properties) => el("button", { type: "button", onclick, ...properties }, text);

/**
 * Makes the top of a screen or of a card: a title, what it is for, and what can be done.
 * @param {string} title
 * @param {string} purpose
 * @param {import("../shell/dom.js").Child[]} controls
 */
export const heading = (title, purpose, ...controls) => el("header", { className: "heading" }, el("div", {}, el("h2", {}, title), about(purpose)), ...controls);
