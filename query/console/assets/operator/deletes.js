// The source's deletes that were, or may have been, purges.
import { call } from "../shell/api.js";
import { badge, el, empty, failure, fill, notice, table } from "../shell/dom.js";
import { number, span, t } from "../shell/language.js";
import { loading } from "../shell/states.js";
import { notesOf } from "./decisions.js";
import { poll } from "./poll.js";
import { button, date, minute } from "./words.js";

/** @typedef {{ id: string, state: "evident" | "suspected" | "accepted" | "rejected", from: string, sentFrom?: string, sentUntil?: string, rows: number, minAgeMillis: number }} Purge */
/** @typedef {(purge: Purge, answer: "accept" | "reject") => void} Answer */

const listedPurges = 50;

/**
 * @param {AbortSignal} closed
 * @param {{ onlySuspected?: boolean }} [options]
 */
export function followDeletes(closed, { onlySuspected } = {}) {
  const [outcome, list] = [el("div", { className: "stack answered", tabIndex: -1 }), el("fieldset", { className: "stack" }, loading())];
  const refresh = poll("/api/admin/deletes", closed, {
    every: 5000,
    show(/** @type {Purge[]} */ purges) {
      const settled = purges.filter(({ state }) => state !== "suspected").slice(-listedPurges).reverse();
      fill(list, ...purges.filter(({ state }) => state === "suspected").map((purge) => question(purge, answer)), !onlySuspected && history(settled, answer));
    },
    fail: (error) => fill(list, failure(error)),
  });

  /** @type {Answer} */
  async function answer({ id }, verb) {
    list.disabled = true;
    const done = verb === "accept" ? t("Users see these messages again.", "用户已可重新看到这些消息。") : t("These messages stay hidden from users.", "这些消息将继续对用户隐藏。");
    const said = await call(`/api/admin/deletes/${verb}`, { body: { id } }).then((made) => [notice("good", done), ...notesOf(made)], (error) => [failure(error)]);
    outcome.replaceChildren(...said);
    outcome.focus();
    await refresh();
    list.disabled = false;
  }
  return el("div", { className: "stack" }, outcome, list);
}

/**
 * @param {Purge} purge
 * @param {Answer} answer
 */
function question(purge, answer) {
  const { rows, from, sentFrom = from, sentUntil = from, minAgeMillis } = purge;
  return el("div", { className: "trouble warn" },
    el("div", {},
      el("p", {}, el("span", { className: "badge" }, t("Source", "源库")), el("b", {}, t(`Were the ${number(rows)} rows deleted on ${minute(from)} a purge?`, `${minute(from)} 删除的 ${number(rows)} 行数据是批量清理吗？`))),
      el("p", {}, t(
        `Their messages were sent from ${date(sentFrom)} to ${date(sentUntil)}, and the newest was ${span(minAgeMillis)} old. Users cannot see them until you answer.`,
        `这些消息发送于 ${date(sentFrom)} 至 ${date(sentUntil)}，最新的一条当时已有 ${span(minAgeMillis)}。确认之前，用户看不到它们。`))),
    el("div", { className: "actions" },
      button(t("Yes: show them", "是清理：恢复显示"), () => answer(purge, "accept"), { className: "accept", value: purge.id }),
      button(t("No: keep them hidden", "不是：继续隐藏"), () => answer(purge, "reject"), { className: "reject" })));
}

/**
 * @param {Purge[]} purges
 * @param {Answer} answer
 */
function history(purges, answer) {
  if (purges.length === 0) return empty(t("No other bulk deletes have been seen.", "未发现其他批量删除。"));
  const states = { evident: t("Plainly a purge", "明显是清理"), accepted: t("Confirmed as a purge", "已确认是清理"), rejected: t("Not a purge", "不是清理"), suspected: "" };
  return table([t("Deleted", "删除时间"), t("Rows", "行数"), t("Verdict", "判定"), t("Users", "对用户"), ""], purges.map((purge) => {
    const hidden = purge.state === "rejected";
    return [
      minute(purge.from), number(purge.rows), states[purge.state], hidden ? badge("warn", t("do not see them", "隐藏")) : badge("good", t("see them", "可见")),
      button(hidden ? t("Show them", "恢复显示") : t("Hide them", "改为隐藏"), () => answer(purge, hidden ? "accept" : "reject"), { value: purge.id }),
    ];
  }));
}
