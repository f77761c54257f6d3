import { changed } from "../shell/address.js";
import { dayOf, showDay, startOf } from "../shell/days.js";
import { el } from "../shell/dom.js";
import { t } from "../shell/language.js";
import { messageCount } from "./count.js";

const mostBars = 60;
const dayMillis = 86_400_000;

/**
 * Draws messages over time. Each bar leads to a search of its days.
 * @param {import("./count.js").Tally} tally
 */
export function histogram({ days, next }) {
  const dates = [...days.keys()].sort();
  if (dates.length < 2) return false;
  const [first, last] = [dates[0], dates[dates.length - 1]];
  const offset = (/** @type {string} */ day) => (Date.parse(day) - Date.parse(first)) / dayMillis;
  const width = Math.ceil((offset(last) + 1) / mostBars);
  const counts = Array.from({ length: Math.floor(offset(last) / width) + 1 }, () => 0);
  for (const [day, messages] of days) counts[Math.floor(offset(day) / width)] += messages;
  const highest = Math.max(...counts);
  const bars = counts.map((count, i) => {
    const [from, to] = [i * width, Math.min((i + 1) * width - 1, offset(last))].map((later) => dayOf(startOf(first, later)));
    const title = `${showDay(from)}${from === to ? "" : ` – ${showDay(to)}`}${t(": ", "：")}${messageCount(count)}`;
    const bar = el("a", { title, ariaLabel: title, tabIndex: -1, ...(count > 0 && { href: changed({ from, to, conv: "", mid: "", day: "", place: "" }) }) });
    bar.style.setProperty("--share", count ? `${Math.max(4, (100 * count) / highest)}%` : "0%");
    return bar;
  });
  return el("figure", { className: "histogram" },
    el("div", {}, ...bars),
    el("figcaption", {}, el("span", {}, showDay(first), !!next && t(" (earlier ones are not counted yet)", "（更早的尚未统计）")), el("span", {}, showDay(last))));
}
