import { changed, go } from "../shell/address.js";
import { call } from "../shell/api.js";
import { openDialog } from "../shell/dialog.js";
import { badge, el, empty, fact, isolated, select, table } from "../shell/dom.js";
import { number, t } from "../shell/language.js";
import { load, pager } from "../shell/states.js";
import { step } from "./confirm.js";
import { decisionKinds, detailOf, notesOf } from "./decisions.js";
import { about, button, heading, minute } from "./words.js";

/** @import { Decision } from "./decisions.js" */

const pageSize = 100;
const revocable = ["release", "unhide", "hide"];

/** @type {import("../screens.js").Screen} */
export const ledger = {
  id: "ledger",
  title: () => t("Ledger", "台账"),
  icon: "shield",
  role: "operator",
  open(root, closed, params) {
    const kind = select("decision-kind", { "": t("All decisions", "全部决定"), ...decisionKinds() }, params.get("kind"));
    kind.ariaLabel = t("Kind", "类型");
    kind.onchange = () => go(changed({ kind: kind.value }));
    const [outcome, list, seals] = [el("div"), el("div", { id: "decisions" }), el("div", { id: "seals" })];
    root.append(el("div", { className: "stack" },
      el("section", { className: "card" },
        heading(ledger.title(), t("Every decision about what the archive keeps and shows, newest first. Nothing ever leaves it.", "关于归档保留和显示内容的全部决定，最新的在前。台账只增不删。"), kind), outcome, list),
      el("section", { className: "card" },
        heading(t("Seals", "封存"), t("Give this key to whoever receives an export. With it, `wfarchive check-export` proves the export genuine.", "请将公钥交给导出文件的接收方，对方可用 `wfarchive check-export` 验证其真实性。")), seals)));

    /** @param {Decision} decision */
    function revoke(decision) {
      const title = t("Revoke", "撤销");
      const { body, close } = openDialog(title, closed);
      const work = async () => {
        outcome.replaceChildren(...notesOf(await call("/api/admin/revoke", { body: { id: decision.id } })));
        close();
        refresh();
      };
      const effect = decision.kind === "release"
        ? t("These messages no longer count as safe to purge.", "这些消息将不再视为可安全清理。")
        : decision.kind === "hide" ? t("Users see these messages again.", "用户将重新看到这些消息。") : t("These deletes hide their messages again.", "这些删除将重新生效，消息会再次隐藏。");
      body.append(step({ label: title, work, leave: close }, el("h3", {}, `${decisionKinds()[decision.kind]} · ${detailOf(decision)}`), about(effect)));
    }

    const refresh = () => load(list, closed, async () => listing(await call("/api/admin/decisions", { signal: closed }), kind.value, closed, revoke));
    refresh();
    load(seals, closed, async () => [describeSeals(await call("/api/admin/seals", { signal: closed }))]);
  },
};

/**
 * @param {Decision[]} all
 * @param {string} kind
 * @param {AbortSignal} closed
 * @param {(decision: Decision) => void} revoke
 */
function listing(all, kind, closed, revoke) {
  const shown = all.filter((decision) => !kind || decision.kind === kind).reverse();
  if (shown.length === 0) return [empty(kind ? t("No decision is of this kind.", "没有此类决定。") : t("The ledger is empty.", "台账为空。"))];
  const ended = new Set(all.map(({ lifts }) => lifts));
  const headings = [t("When", "时间"), t("Decision", "决定"), t("About", "内容"), t("Who", "决定人"), t("Reason", "原因"), ""];
  /** @param {Decision} decision */
  const row = (decision) => [
    el("span", { className: "unbroken", title: decision.id }, minute(decision.at)), el("b", { className: "unbroken" }, decisionKinds()[decision.kind] ?? decision.kind), detailOf(decision),
    decision.actor || t("The archive", "系统"), isolated(decision.reason ?? "–"),
    ended.has(decision.id) ? badge("plain", t("ended", "已终止")) : revocable.includes(decision.kind) && button(t("Revoke…", "撤销…"), () => revoke(decision)),
  ];
  const rows = table(headings, []);
  return [rows, pager(closed, async (cursor = "0") => {
    const end = Number(cursor) + pageSize;
    rows.tBodies[0].append(...table(headings, shown.slice(Number(cursor), end).map(row)).tBodies[0].rows);
    return end < shown.length ? String(end) : undefined;
  })];
}

/** @param {import("./snapshot.js").Seals} seals */
function describeSeals({ publicKey, seals, sealedSince, sealedAt }) {
  if (!publicKey) return about(t("This node has no key. Set the same `seal_key` for the sink, the query nodes and the commands.", "本节点没有密钥。请为入库、查询节点和命令行设置相同的 `seal_key`。"));
  return el("dl", { className: "ruled" },
    fact(t("Public key", "公钥"), el("code", { className: "whole" }, publicKey)),
    fact(t("Sealed since", "封存始于"), sealedSince ? minute(sealedSince) : t("not yet", "尚未封存")),
    sealedAt && fact(t("Last sealed", "最近封存"), t(`${minute(sealedAt)}, seal ${number(seals)}`, `${minute(sealedAt)}，第 ${number(seals)} 次`)));
}
