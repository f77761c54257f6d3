import { call } from "../shell/api.js";
import { card, el, empty, failure, notice, table } from "../shell/dom.js";
import { dateTime, number, t } from "../shell/language.js";

/** @typedef {{ total: number, letters: { id: string, bytes: number, error: string, storedAt: string }[] }} Listing */

/** @type {import("../screens.js").Screen} */
export const letters = {
  id: "dead-letters",
  title: () => t("Dead letters", "死信"),
  icon: "inbox",
  role: "operator",
  open(root, signal) {
    const outcome = el("div", { id: "outcome" });
    const list = el("fieldset", { id: "letters" });
    const about = t("Records that could not be stored are kept whole. Retry them after an upgrade.", "无法入库的记录会完整保留，可在升级后重试。");
    root.append(card(letters.title(), el("p", { className: "muted" }, about), outcome, list));

    /** @param {string[]} ids None means all. */
    async function retry(ids) {
      list.disabled = true;
      outcome.replaceChildren(notice("plain", t("Retrying…", "正在重试…")));
      const result = await call("/api/admin/dead-letters/retry", { body: { ids }, signal }).then(retried, failure);
      await load();
      outcome.replaceChildren(result);
      list.disabled = false;
    }

    async function load() {
      try {
        list.replaceChildren(...listing(await call("/api/admin/dead-letters", { signal }), retry));
      } catch (error) {
        list.replaceChildren(failure(error));
      }
    }
    load();
  },
};

/** @param {{ stored: number, left: number }} result */
const retried = ({ stored, left }) =>
  notice(left > 0 ? "warn" : "good", t(`${stored} stored, ${left} still cannot be.`, `${stored} 条已入库，${left} 条仍无法入库。`));

/**
 * @param {Listing} listed
 * @param {(ids: string[]) => void} retry
 */
function listing({ total, letters }, retry) {
  if (total === 0) return [empty(t("There are no dead letters.", "没有死信。"))];
  const rows = letters.map((letter) => [
    el("code", {}, letter.id),
    dateTime(letter.storedAt),
    number(letter.bytes),
    el("span", { className: "wrap" }, letter.error),
    el("button", { onclick: () => retry([letter.id]) }, t("Retry", "重试")),
  ]);
  const count = t(`Showing ${letters.length} of ${number(total)}, newest first`, `共 ${number(total)} 条，显示最新的 ${letters.length} 条`);
  return [
    table(["ID", t("Kept since", "保留时间"), t("Bytes", "字节"), t("Why", "原因"), ""], rows),
    el("div", { className: "toolbar" },
      el("button", { id: "retry-all", className: "primary", onclick: () => retry([]) }, t("Retry all", "全部重试")),
      el("span", { className: "muted" }, count)),
  ];
}
