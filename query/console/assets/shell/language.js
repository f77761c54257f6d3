const key = "wfarchive.language";

export const locale = () => ((localStorage.getItem(key) ?? navigator.language).startsWith("zh") ? "zh-CN" : "en");

export const switchLanguage = () => localStorage.setItem(key, locale() === "en" ? "zh" : "en");

/**
 * Picks a text. Both stand side by side, so that neither can be forgotten.
 * @param {string} english
 * @param {string} chinese
 */
export const t = (english, chinese) => (locale() === "en" ? english : chinese);

const unknown = "–";

/** @param {number | undefined} value */
export const number = (value) => value?.toLocaleString(locale(), { maximumFractionDigits: value < 100 ? 1 : 0 }) ?? unknown;

/** @param {string | number} time */
export const dateTime = (time) => new Date(time).toLocaleString(locale(), { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/**
 * Shows the time of day, or the date if that is not today.
 * @param {number | undefined} time
 */
export function clock(time) {
  if (time === undefined) return unknown;
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString(locale(), { hourCycle: "h23" }) : date.toLocaleDateString(locale());
}

/**
 * Shows a length of time in its largest sensible unit.
 * @param {number | undefined} millis
 */
export function span(millis) {
  if (millis === undefined) return unknown;
  const seconds = millis / 1000;
  if (Math.abs(seconds) < 120) return `${number(seconds)} ${t("s", "秒")}`;
  if (Math.abs(seconds) < 2 * 3600) return `${number(seconds / 60)} ${t("min", "分钟")}`;
  if (Math.abs(seconds) < 48 * 3600) return `${number(seconds / 3600)} ${t("h", "小时")}`;
  return `${number(seconds / 86400)} ${t("days", "天")}`;
}

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${number(count / 1024 ** power)} ${units[power]}`;
}
