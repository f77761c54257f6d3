// A day is written 2026-01-31, and is one of the browser's time zone.
import { el } from "./dom.js";
import { locale } from "./language.js";

export const timeZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {string | number | Date} time */
export function dayOf(time) {
  const date = new Date(time);
  return [date.getFullYear(), date.getMonth() + 1, date.getDate()].map((part) => String(part).padStart(2, "0")).join("-");
}

/**
 * Gives the moment at which a day, or one so many later, begins. That need not be midnight.
 * @param {string} day
 */
export function startOf(day, later = 0) {
  const [year, month, date] = day.split("-").map(Number);
  return new Date(year, month - 1, date + later);
}

/**
 * Gives the API's from and to for some days, the last included. It throws for a day that is none.
 * @param {string | null} first
 * @param {string | null} last
 */
export const between = (first, last) => ({
  from: first ? startOf(first).toISOString() : undefined,
  to: last ? startOf(last, 1).toISOString() : undefined,
});

/**
 * @param {string} day
 * @param {Intl.DateTimeFormatOptions} [options]
 */
export const showDay = (day, options = { dateStyle: "medium" }) => startOf(day).toLocaleDateString(locale(), options);

/**
 * Its form refuses to be sent while the day is half typed.
 * @param {string} id
 * @param {string | null} [value]
 */
export const dayInput = (id, value) => el("input", { id, type: "date", min: "1970-01-02", max: "9999-12-30", value: value ?? "" });
