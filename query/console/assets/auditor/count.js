import { call } from "../shell/api.js";
import { timeZone } from "../shell/days.js";
import { el } from "../shell/dom.js";
import { number, t } from "../shell/language.js";

/** @import { Query } from "./types.js" */
/** @typedef {{ total: number, days: Map<string, number>, next?: string }} Tally It is whole once it has no next. */

/** @param {number} count */
export const messageCount = (count) => t(count === 1 ? "1 message" : `${number(count)} messages`, `${number(count)} 条消息`);

/**
 * Adds the next part of a count to a tally, or starts one.
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {Tally} [soFar]
 * @returns {Promise<Tally>}
 */
export async function countPart(query, signal, soFar = { total: 0, days: new Map() }) {
  /** @type {{ total: number, days: { date: string, messages: number }[], next?: string }} */
  const part = await call("/api/audit/count", { body: { ...query, timeZone: timeZone(), cursor: soFar.next }, signal });
  const days = new Map(soFar.days);
  for (const { date, messages } of part.days) days.set(date, (days.get(date) ?? 0) + messages);
  return { total: soFar.total + part.total, days, next: part.next };
}

/**
 * Shows how many messages a query selects. A count reads each, so past the first part it waits to be asked.
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {(tally: Tally) => void} [counted]
 */
export function counter(query, signal, counted) {
  const shown = el("span", { className: "count", role: "status" });
  /** @type {Tally | undefined} */
  let tally;
  const counting = () => t("Counting…", "正在统计…") + (tally ? ` ${number(tally.total)}` : "");
  const goOn = (/** @type {string} */ text) => el("button", { type: "button", className: "inline", onclick: () => count(true) }, text);

  /** @param {boolean} all */
  async function count(all) {
    try {
      do {
        shown.replaceChildren(counting());
        tally = await countPart(query, signal, tally);
        counted?.(tally);
      } while (all && tally.next);
      if (tally.next) shown.replaceChildren(t("At least ", "至少 "), messageCount(tally.total), goOn(t("Count all", "全部统计")));
      else shown.replaceChildren(messageCount(tally.total));
    } catch {
      shown.replaceChildren(t("Not counted", "未能统计"), goOn(t("Try again", "重试")));
    }
  }
  count(false);
  return shown;
}
