import { el } from "../shell/dom.js";

/** @import { Span, Version } from "./types.js" */

/**
 * @param {string} text
 * @param {Span[]} spans In order, and apart.
 */
export function marked(text, spans) {
  const parts = spans.flatMap(({ start, end }, i) => [text.slice(spans[i - 1]?.end ?? 0, start), el("mark", {}, text.slice(start, end))]);
  return [...parts, text.slice(spans.at(-1)?.end ?? 0)];
}

/**
 * Returns a function that marks, in any part of a version, what the server found in its text.
 * @param {Version} version
 */
export function marker({ text, textMatches = [] }) {
  const found = [...new Set(textMatches.map(({ start, end }) => text.slice(start, end)))].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(found.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|") || "(?!)", "g");
  return (/** @type {string} */ part) => marked(part, [...part.matchAll(pattern)].map(({ 0: word, index }) => ({ start: index, end: index + word.length })));
}

/**
 * Gives the stretch of a version around its first match.
 * @param {Version} version
 */
export function excerpt({ text: whole, textMatches = [], parts }) {
  // A file's address ends its text, and tells a reader nothing.
  const bare = parts?.url && whole.endsWith(parts.url) ? whole.slice(0, -parts.url.length) : whole;
  const text = textMatches.every(({ end }) => end <= bare.length) ? bare : whole;
  const [lead, length] = [40, 160];
  // No cut goes through a character of two code units.
  const cut = (/** @type {number} */ at) => (/[\udc00-\udfff]/.test(text.charAt(at)) ? at + 1 : at);
  const from = cut(Math.max(0, Math.min((textMatches[0]?.start ?? 0) - lead, text.length - length)));
  const to = cut(from + length);
  const spans = textMatches.filter(({ start }) => start < to).map(({ start, end }) => ({ start: start - from, end: Math.min(end, to) - from }));
  return [from > 0 && "…", ...marked(text.slice(from, to), spans), to < text.length && "…"];
}
