import { call } from "../shell/api.js";
import { openDialog } from "../shell/dialog.js";
import { el, failure, fill, notice, table } from "../shell/dom.js";
import { bytes, dateTime, number, t } from "../shell/language.js";
import { blank, loading } from "../shell/states.js";
import { consent, step } from "./confirm.js";
import { poll } from "./poll.js";
import { button, heading } from "./words.js";

/** @typedef {{ total: number, letters: { id: string, bytes: number, error: string, storedAt: string }[] }} Listing */

/** @type {import("../screens.js").Screen} */
export const letters = {
  id: "dead-letters",
  title: () => t("Dead letters", "死信"),
  icon: "inbox",
  role: "operator",
  open(root, closed) {
    // It stays in view however long the list is.
    const outcome = el("div", { id: "outcome", className: "pinned", tabIndex: -1 });
    const [list, all] = [el("fieldset", { id: "letters" }, loading()), el("fieldset")];
    const purpose = t("Records that could not be stored are kept whole. Retry them after an upgrade, and drop only what is no message.", "无法入库的记录会完整保留。可在升级后重试；仅在确认不是消息时才丢弃。");
    root.append(el("section", { className: "card" }, heading(letters.title(), purpose, all), outcome, list));

    const refresh = poll("/api/admin/dead-letters", closed, {
      every: 3000,
      show(/** @type {Listing} */ listed) {
        fill(all, listed.total > 0 && button(t("Retry all", "全部重试"), () => retry([]), { id: "retry-all", className: "primary" }));
        fill(list, ...listing(listed, retry, drop));
      },
      fail: (error) => fill(list, failure(error)),
    });

    /** @param {string[]} ids None means all. */
    async function retry(ids) {
      outcome.replaceChildren(notice("plain", t("Retrying…", "正在重试…")));
      outcome.focus({ preventScroll: true });
      list.disabled = all.disabled = true;
      const result = await call("/api/admin/dead-letters/retry", { body: { ids }, signal: closed }).then(retried, failure);
      await refresh();
      outcome.replaceChildren(result);
      list.disabled = all.disabled = false;
    }

    /** @param {string} id */
    function drop(id) {
      const title = t("Drop the dead letter", "丢弃死信");
      const { body, close } = openDialog(title, closed);
      const work = async () => {
        await call("/api/admin/dead-letters/drop", { body: { ids: [id] } }).finally(refresh);
        close();
        outcome.replaceChildren(notice("good", t(`Dropped ${id}.`, `已丢弃 ${id}。`)));
        outcome.focus({ preventScroll: true });
      };
      body.append(step({ label: t("Drop", "丢弃"), danger: true, work, leave: close },
        el("code", {}, id), consent(t("I understand that whatever it holds is lost to the archive.", "我已了解：其中的内容将不会进入归档。"))));
    }
  },
};

/** @param {{ stored: number, left: number }} result */
const retried = ({ stored, left }) =>
  notice(left > 0 ? "warn" : "good", t(`${stored} stored, ${left} still cannot be.`, `${stored} 条已入库，${left} 条仍无法入库。`));

/**
 * @param {Listing} listed
 * @param {(ids: string[]) => void} retry
 * @param {(id: string) => void} drop
 */
function listing({ total, letters }, retry, drop) {
  if (total === 0) return [blank("check", t("There are no dead letters", "没有死信"), t("Every record was stored.", "所有记录均已入库。"))];
  const rows = letters.map((letter) => [
    el("code", {}, letter.id),
    dateTime(letter.storedAt),
    bytes(letter.bytes),
    el("span", { className: "wrap" }, letter.error),
    el("div", { className: "actions" },
      button(t("Retry", "重试"), () => retry([letter.id]), { className: "retry-one" }),
      button(t("Drop…", "丢弃…"), () => drop(letter.id), { className: "drop" })),
  ]);
  const count = t(`Showing ${letters.length} of ${number(total)}, newest first`, `共 ${number(total)} 条，显示最新的 ${letters.length} 条`);
  return [table(["ID", t("Kept since", "保留时间"), t("Size", "大小"), t("Why", "原因"), ""], rows), el("p", { className: "toolbar muted" }, count)];
}
