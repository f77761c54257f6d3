// A search as its address has it, as its form shows it, and as the API takes it.
import { between, dayInput, showDay } from "../shell/days.js";
import { el, field, select } from "../shell/dom.js";
import { icon } from "../shell/icons.js";
import { locale, t } from "../shell/language.js";
import { partyKinds, picker, unnamed } from "../shell/picker.js";
import { contentKinds, conversationKinds } from "./names.js";

/** @import { Party } from "../shell/picker.js" */

/** The second person of a private chat is called "with", since "user" is the first. */
const places = /** @type {const} */ (["with", ...conversationKinds]);
const filterNames = ["user", "direction", ...places, "kind", "from", "to"];

const directions = () => ({ "": t("Sent or received", "发送或接收"), sent: t("Sent", "发送"), received: t("Received", "接收") });
const reviews = () => ({ unreviewed: t("To review", "待复核"), reviewed: t("Reviewed", "已复核"), any: t("All flags", "全部") });

/**
 * Gives what of an address decides the results. It is empty if nothing is asked.
 * @param {URLSearchParams} params
 */
export const asked = (params) => String(new URLSearchParams([...params].filter(([name]) => ["q", "all", "review", ...filterNames].includes(name))));

/**
 * @param {URLSearchParams} params
 * @param {boolean} flagged
 * @returns {import("./types.js").Query}
 */
export function queryOf(params, flagged) {
  const { q, user, direction, with: other, chat, group, channel, chatroom, kind, review = "unreviewed" } = Object.fromEntries(params);
  return {
    query: q, user: user ?? other, direction, chat: user && other ? `${user},${other}` : chat, group, channel, chatroom, kind,
    ...between(params.get("from"), params.get("to")), ...(flagged && { flagged, review: review === "any" ? undefined : review }), language: locale(),
  };
}

/**
 * Makes the form for an address.
 * @param {URLSearchParams} params
 * @param {boolean} flagged
 * @param {AbortSignal} signal
 * @param {(values: import("../shell/address.js").Values) => void} search
 */
export function searchForm(params, flagged, signal, search) {
  const submit = () => form.requestSubmit();
  const words = el("input", { id: "words", type: "search", autocomplete: "off", value: params.get("q") ?? "", ariaLabel: t("Words", "关键词"),
    placeholder: flagged ? t("Words", "关键词") : t("Search all messages", "搜索全部消息") });
  const user = picker({ id: "user", kinds: ["user"], signal, onpick: submit });
  const place = picker({ id: "place", kinds: ["user", ...conversationKinds], signal, onpick: submit });
  const direction = select("direction", directions(), params.get("direction"));
  const kind = select("kind", { "": t("Any", "全部"), ...contentKinds() }, params.get("kind"));
  const review = Object.assign(select("review", reviews(), params.get("review")), { ariaLabel: t("Review", "复核状态") });
  const [from, to] = [dayInput("first-day", params.get("from")), dayInput("last-day", params.get("to"))];
  for (const each of [direction, kind, review]) each.onchange = submit;
  for (const name of /** @type {const} */ (["user", ...places])) {
    const ref = params.get(name);
    if (ref) (name === "user" ? user : place).set(unnamed(name === "with" ? "user" : name, ref));
  }

  const active = filterNames.filter((name) => params.has(name)).length;
  const fields = el("div", { className: "fields", hidden: active === 0 && (flagged || asked(params) !== "") },
    field(t("Person", "用户"), user.element), field(t("Messages that they", "该用户"), direction), field(t("In a group, or with a person", "所在群组或对方"), place.element),
    field(t("Kind", "消息类型"), kind), field(t("First day", "开始日期"), from), field(t("Last day", "结束日期"), to));
  const toggle = el("button", { id: "filters", type: "button", ariaExpanded: String(!fields.hidden), ariaLabel: t("Filters", "筛选"), onclick: () => unfold(!!fields.hidden) },
    icon("filter"), el("span", { className: "label" }, t("Filters", "筛选")), active > 0 && el("b", {}, String(active)));
  const unfold = (/** @type {boolean} */ open) => void ([fields.hidden, toggle.ariaExpanded] = [!open, String(open)]);
  /** @type {HTMLFormElement} */
  const form = el("form", { role: "search" },
    el("div", { className: "box" }, words, flagged && review, toggle, el("button", { id: "find", className: "primary" }, t("Search", "搜索"))), fields);
  form.addEventListener("invalid", () => unfold(true), true);
  form.oninput = () => to.setCustomValidity(to.value && to.value < from.value ? t("The last day is before the first.", "结束日期早于开始日期。") : "");
  form.onsubmit = (event) => {
    event.preventDefault();
    const [person, where] = [user.get(), place.get()];
    search({
      q: words.value.trim(), user: person?.ref, direction: person && direction.value, ...(where && { [where.kind === "user" ? "with" : where.kind]: where.ref }),
      kind: kind.value, from: from.value, to: to.value, review: flagged ? review.value : undefined,
    });
  };

  /** @type {Map<string, string>} */
  const names = new Map();
  return {
    form,
    /** @param {Party[]} parties Whom the server took the address to mean. */
    name(parties) {
      for (const party of parties) {
        if (party.name) names.set(party.ref, party.name);
        for (const each of [user, place]) if (each.get()?.ref === party.ref && each.get()?.kind === party.kind) each.set(party);
      }
    },
    describe: () => describe(params, flagged, names),
  };
}

/**
 * Puts an address into words, a line for each condition.
 * @param {URLSearchParams} params
 * @param {boolean} flagged
 * @param {Map<string, string>} names By ref.
 */
function describe(params, flagged, names) {
  const name = (/** @type {string} */ ref) => (names.has(ref) ? `${names.get(ref)} (${ref})` : ref);
  /** @type {Record<string, string>} */
  const choices = { ...directions(), ...contentKinds(), ...reviews() };
  /** @type {Record<string, string>} */
  const labels = { ...partyKinds(), q: t("Words", "关键词"), with: t("With", "对方"), direction: t("Direction", "方向"), kind: t("Kind", "消息类型"), from: t("First day", "开始日期"), to: t("Last day", "结束日期") };
  /** @type {(key: string, value: string) => string} */
  const shown = (key, value) => (key === "q" ? value : key === "from" || key === "to" ? showDay(value) : key === "kind" || key === "direction" ? choices[value] : name(value));
  const lines = ["q", ...filterNames].filter((key) => params.has(key)).map((key) => labels[key] + t(": ", "：") + shown(key, params.get(key) ?? ""));
  return flagged ? [t("Flags: ", "命中关注词：") + choices[params.get("review") ?? "unreviewed"], ...lines] : lines;
}
