// The pane that shows the conversation which the address names: conv, with the hit in mid, or a day, and the place scrolled to.
import { amend, changed, go } from "../shell/address.js";
import { call } from "../shell/api.js";
import { dayInput, startOf } from "../shell/days.js";
import { el, isolated } from "../shell/dom.js";
import { iconButton } from "../shell/icons.js";
import { locale, t } from "../shell/language.js";
import { partyKinds } from "../shell/picker.js";
import { latestOnly } from "../shell/states.js";
import { bubble } from "./bubble.js";
import { counter } from "./count.js";
import { exportButton } from "./export.js";
import { conversationKinds, conversationOf, titleOf } from "./names.js";
import { stream } from "./stream.js";

const pageSize = 40;
const [dawn, endOfTime] = ["1970-01-02", "9999-01-01T00:00:00Z"];

/**
 * Gives the present address with a conversation open, or with none.
 * @param {string} [conv]
 * @param {string} [mid]
 */
export const opening = (conv, mid) => changed({ conv, mid, day: undefined, place: undefined });

/**
 * Lays out a screen as a list beside the pane. At phone width an open pane covers the list.
 * @param {HTMLElement} root
 * @param {HTMLElement} list
 * @param {AbortSignal} closed
 * @param {HTMLElement} [idle] What the pane shows with no conversation. Without it, the list takes all the room.
 * @returns {import("../screens.js").Follow}
 */
export function besidePane(root, list, closed, idle) {
  const pane = el("section", { className: "pane" });
  const [nextConversation, nextPlace] = [latestOnly(closed), latestOnly(closed)];
  /** @type {ReturnType<typeof heading> | undefined} */
  let head;
  root.classList.add("split");
  root.append(list, pane);
  return (params) => {
    const key = params.get("conv");
    root.classList.toggle("reading", key !== null);
    pane.hidden = key === null && !idle;
    if (key === null) {
      for (const abortLast of [nextConversation, nextPlace]) abortLast();
      head = undefined;
      return pane.replaceChildren(idle ?? "");
    }
    if (head?.key !== key) pane.replaceChildren((head = heading(key, nextConversation())).element);
    head.day.value = params.get("day") === dawn ? "" : params.get("day") ?? "";
    const shown = messages(key, params, head.name, nextPlace());
    pane.querySelector(".stream")?.remove();
    pane.append(shown);
    if (getComputedStyle(list).visibility === "hidden") shown.focus();
  };
}

/**
 * @param {string} key
 * @param {AbortSignal} signal
 */
function heading(key, signal) {
  const conversation = conversationOf(key);
  const kind = conversationKinds[conversation.convType] ?? "group";
  const query = { [kind]: conversation.convTarget };
  const title = isolated(conversation.convTarget);
  const jump = (/** @type {string | undefined} */ day) => {
    const address = changed({ day, mid: undefined, place: undefined });
    if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
    else go(address);
  };
  const day = Object.assign(dayInput("jump"), { ariaLabel: t("Jump to a date", "跳转到日期"), title: t("Jump to a date", "跳转到日期") });
  day.onchange = () => day.value && day.validity.valid && jump(day.value);
  const element = el("header", {},
    iconButton("back", t("Close the conversation", "关闭会话"), () => go(opening())),
    el("div", { className: "title" }, el("h2", {}, title), el("small", {}, `${partyKinds()[kind]} · `, counter(query, signal))),
    el("div", { className: "tools" },
      day, iconButton("top", t("First message", "最早的消息"), () => jump(dawn)), iconButton("bottom", t("Latest message", "最新的消息"), () => jump(undefined)),
      exportButton(() => ({ query, about: [title.textContent ?? ""], conversation: true }), signal)));
  return { key, element, day, name: (/** @type {import("./types.js").Message} */ message) => title.replaceChildren(titleOf(message, conversation)) };
}

/**
 * @param {string} key
 * @param {URLSearchParams} params
 * @param {(message: import("./types.js").Message) => void} name
 * @param {AbortSignal} signal
 */
function messages(key, params, name, signal) {
  const conversation = conversationOf(key);
  const [hit, day] = [params.get("mid") ?? undefined, startOf(params.get("day") ?? "")];
  const mid = params.get("place") ?? hit;
  const self = params.get("user")?.replace(/#\d+$/, "") ?? (conversation.convType === 0 ? conversation.convTarget.split("|")[1] : undefined);
  const start = mid ? { mid } : { at: day.toJSON() ?? endOfTime };
  return stream({
    start, hit, signal,
    async fetch(place) {
      const body = { ...conversation, ...place, count: pageSize, query: params.get("q") ?? undefined, language: locale() };
      /** @type {import("./stream.js").Stretch} */
      const stretch = await call("/api/audit/context", { body, signal });
      if (place === start && stretch.messages.length > 0) name(stretch.messages[stretch.messages.length - 1]);
      return stretch;
    },
    draw: (message) => bubble(message, self, signal),
    onrest: (place) => amend({ place }),
  });
}
