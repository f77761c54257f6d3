// Search and flags: one form and one list, over all messages or over those that hold a watch word.
import { addressOf, go } from "../shell/address.js";
import { call } from "../shell/api.js";
import { badge, el, fact, failure, fill, notice } from "../shell/dom.js";
import { t } from "../shell/language.js";
import { blank, latestOnly, load, pager } from "../shell/states.js";
import { besidePane } from "./conversation.js";
import { counter } from "./count.js";
import { exportButton } from "./export.js";
import { asked, queryOf, searchForm } from "./filters.js";
import { histogram } from "./histogram.js";
import { hit } from "./hit.js";

/** @import { Screen } from "../screens.js" */
/** @import { Message, Query } from "./types.js" */

const mostWordsShown = 500;

/** @type {Screen} */
export const search = { id: "search", title: () => t("Search", "搜索"), icon: "search", role: "auditor", open: (...given) => open(false, ...given) };

/** @type {Screen} */
export const flags = { id: "flags", title: () => t("Flags", "关注词"), icon: "flag", role: "auditor", open: (...given) => open(true, ...given) };

/**
 * @param {boolean} flagged
 * @param {HTMLElement} root
 * @param {AbortSignal} closed
 * @param {URLSearchParams} first
 */
function open(flagged, root, closed, first) {
  const list = el("section", { className: "list" });
  const [showPane, nextSignal] = [besidePane(root, list, closed), latestOnly(closed)];
  /** @type {string | undefined} */
  let shown;
  /** @type {string | null} */
  let opened = null;
  const markOpen = () => list.querySelectorAll("li").forEach((row) => (row.ariaCurrent = row.dataset.mid === opened ? "true" : null));

  /** @param {import("../shell/address.js").Values} values */
  function submit(values) {
    const address = addressOf(flagged ? flags.id : search.id, Object.values(values).some(Boolean) ? values : { all: "yes" });
    shown = undefined;
    if (address === location.hash) follow(new URLSearchParams(address.split("?")[1]));
    else go(address);
  }

  /** @param {URLSearchParams} params */
  function follow(params) {
    opened = params.get("mid");
    if (shown !== asked(params)) {
      shown = asked(params);
      const [signal, focused] = [nextSignal(), document.activeElement?.id];
      const filters = searchForm(params, flagged, signal, submit);
      const body = el("div", { id: "results" });
      list.replaceChildren(filters.form, body);
      document.getElementById(focused || (shown || flagged ? "" : "words"))?.focus();
      try {
        const query = queryOf(params, flagged);
        const found = () => results(query, filters, signal, markOpen);
        if (flagged) load(body, signal, () => underWatchWords(found, signal));
        else body.append(...(shown ? found() : [help()]));
      } catch {
        body.append(failure(t("This address has a date that is none. Search again.", "此地址中的日期无效，请重新搜索。")));
      }
    }
    markOpen();
    showPane(params);
  }
  follow(first);
  return follow;
}

const help = () => el("div", { className: "help" },
  blank("search", t("Search everything that was said", "搜索全部聊天内容"),
    t("That includes what was edited, recalled or deleted. Each search is written to the audit log.", "包括已编辑、撤回和删除的内容。每次搜索都会记入审计日志。")),
  el("dl", {},
    fact(t("price contract", "报价 合同"), t("both words", "同时包含两个词")), fact(t("price OR quote", "合同 OR 协议"), t("either word", "包含任意一个")),
    fact(t("contract -draft", "合同 -草稿"), t("without a word", "排除某个词")), fact(t('"inside deal"', "“内部 交易”"), t("a whole phrase", "完整的短语"))));

/**
 * @param {() => HTMLElement[]} found
 * @param {AbortSignal} signal
 */
async function underWatchWords(found, signal) {
  /** @type {{ words: string[] }} */
  const { words } = await call("/api/audit/watched", { body: {}, signal });
  if (words.length === 0) {
    return [blank("flag", t("No word is being watched", "尚未设置关注词"),
      t("So nothing can be flagged. Ask whoever runs the archive to give it a list of words, in the setting watch_words.", "因此不会有消息被标记。请让归档的管理员通过 watch_words 设置词表。"))];
  }
  const summary = el("summary", {}, t(`Watched words: ${words.length}`, `关注词：${words.length} 个`));
  const listed = el("div", { className: "marks" }, ...words.slice(0, mostWordsShown).map((word) => badge("plain", word)), words.length > mostWordsShown && "…");
  return [el("details", { id: "watched", open: words.length <= 20 }, summary, listed), ...found()];
}

/**
 * @param {Query} query
 * @param {ReturnType<typeof searchForm>} filters
 * @param {AbortSignal} signal
 * @param {() => void} grown
 */
function results(query, filters, signal, grown) {
  const [head, notes, chart, count, hits] = [el("div", {}), el("div", {}), el("div", {}), el("b", {}), el("ol", { className: "hits" })];
  const [nextCount, noted] = [latestOnly(signal), new Set()];
  const recount = () => count.replaceChildren(counter(query, nextCount(), (tally) => fill(chart, histogram(tally))));
  const foot = pager(signal, async (cursor) => {
    /** @type {{ messages: Message[], notes: string[], about?: import("../shell/picker.js").Party[], next?: string }} */
    const page = await call("/api/audit/search", { body: { ...query, cursor }, signal });
    for (const note of page.notes) noted.add(note);
    fill(notes, ...[...noted].map((note) => notice("plain", note)));
    hits.append(...page.messages.map((message) => hit(message, signal, recount)));
    grown();
    if (cursor) return page.next;
    filters.name(page.about ?? []);
    if (page.messages.length === 0) {
      head.append(nothing(query));
    } else {
      head.append(el("div", { className: "summary" }, count, exportButton(() => ({ query, about: filters.describe() }), signal)), chart);
      recount();
    }
    return page.next;
  });
  return [head, notes, hits, foot];
}

/** @param {Query} query */
const nothing = ({ review }) =>
  review === "unreviewed"
    ? blank("check", t("Nothing is left to review", "没有待复核的消息"), t("That is, under these filters.", "以当前筛选条件为准。"))
    : blank("search", t("No message matches", "没有匹配的消息"), t("Try fewer words, or fewer filters.", "请尝试减少关键词或筛选条件。"));
