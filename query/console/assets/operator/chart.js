import { el, svg } from "../shell/dom.js";
import { span, t } from "../shell/language.js";

/** @typedef {{ name: string, values: (number | undefined)[] }} Series An undefined value leaves a gap. */

const size = 1000;
const shortestWindow = 30_000;

/**
 * Rounds up to a number that halves neatly.
 * @param {number} value
 */
function ceiling(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 4, 6].find((step) => step * magnitude >= value) ?? 10);
}

/**
 * Draws lines over time, with the latest values as the legend.
 * @param {number[]} times In milliseconds, rising.
 * @param {Series[]} series
 * @param {(value: number | undefined) => string} show
 * @param {number} lowestTop Keeps small values looking small.
 */
export function chart(times, series, show, lowestTop) {
  const now = times[times.length - 1];
  const length = Math.max(now - times[0], shortestWindow);
  const top = ceiling(Math.max(lowestTop, ...series.flatMap(({ values }) => values.map((value) => value ?? 0))));
  const lines = series.map(({ values }, index) => {
    /** @type {number[][][]} */
    const runs = [[]];
    values.forEach((value, i) => {
      if (value === undefined) runs.push([]);
      else runs[runs.length - 1].push([size * (1 - (now - times[i]) / length), size * (1 - value / top)]);
    });
    const paths = runs.filter((run) => run.length > 0).flatMap((run) => [
      svg("path", { class: "area", d: `M${run[0][0]},${size} L${run.join(" ")} V${size}` }),
      svg("path", { class: "line", d: `M${run.join(" ")}` }),
    ]);
    return svg("g", { class: `series-${index}` }, ...paths);
  });
  const legend = series.map(({ name, values }, index) =>
    el("span", { className: `key series-${index}` }, el("span", {}, name), el("b", {}, show(values.at(-1)))));
  const ago = span(Math.round(length / 1000) * 1000);
  return el("figure", { className: "chart" },
    el("figcaption", {}, ...legend),
    el("div", { className: "scale" }, ...[top, top / 2, 0].map((value) => el("span", {}, show(value)))),
    svg("svg", { viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "rules", d: [0, size / 2, size].map((y) => `M0,${y} H${size}`).join(" ") }), ...lines),
    el("div", { className: "times" }, el("span", {}, t(`${ago} ago`, `${ago}前`)), el("span", {}, t("now", "现在"))));
}
