import { avatar } from "../shell/avatar.js";
import { dayOf, showDay } from "../shell/days.js";
import { badge, el, isolated } from "../shell/dom.js";
import { iconButton } from "../shell/icons.js";
import { locale, t } from "../shell/language.js";
import { isNotice } from "./content.js";
import { showDetails } from "./details.js";
import { history } from "./history.js";

/** @import { Message } from "./types.js" */

/** @param {Message} message */
export function marks(message) {
  const tone = message.flags ? "bad" : message.recalled || message.hidden ? "warn" : "plain";
  return message.marks.length > 0 && el("div", { className: "marks" }, ...message.marks.map((mark) => badge(tone, mark)));
}

/**
 * Draws a message in its conversation, under a heading for its day, which the stream hides where the day goes on.
 * @param {Message} message
 * @param {string | undefined} self Whose messages stand on the right.
 * @param {AbortSignal} signal
 */
export function bubble(message, self, signal) {
  const { senderId: id, senderName: name, senderAlias: alias, messageDt } = message;
  const day = dayOf(messageDt);
  const side = isNotice(message) ? "aside" : id === self ? "own" : "";
  const drawn = el("li", {},
    el("p", { className: "day" }, showDay(day, { dateStyle: "full" })),
    el("article", { className: `message ${side}` },
      avatar({ id, name }),
      el("div", {},
        el("div", { className: "about" },
          el("b", { title: message.from }, isolated(name || id)), !!alias && alias !== name && isolated(`(${alias})`),
          el("time", { dateTime: messageDt }, new Date(messageDt).toLocaleTimeString(locale(), { hourCycle: "h23" })),
          iconButton("info", t("Recipients and details", "接收者与详情"), () => showDetails(message, signal))),
        el("div", { className: "bubble" }, history(message, signal)),
        marks(message))));
  Object.assign(drawn.dataset, { mid: message.midStr, day });
  return drawn;
}
