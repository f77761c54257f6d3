import { go } from "../shell/address.js";
import { call } from "../shell/api.js";
import { avatar } from "../shell/avatar.js";
import { el, failure, isolated } from "../shell/dom.js";
import { icon } from "../shell/icons.js";
import { dateTime, t } from "../shell/language.js";
import { marks } from "./bubble.js";
import { opening } from "./conversation.js";
import { showDetails } from "./details.js";
import { excerpt } from "./highlight.js";
import { countVersions } from "./history.js";
import { keyOf, titleOf } from "./names.js";

/** @import { Message } from "./types.js" */

/**
 * Draws one result, which opens in its conversation.
 * @param {Message} message
 * @param {AbortSignal} signal
 * @param {() => void} reviewed Hears of each change of its review.
 */
export function hit(message, signal, reviewed) {
  const { senderId: id, senderName: name, convTarget, midStr: mid } = message;
  // The words may be only in what was edited away or recalled.
  const shown = [message, ...message.earlier].find((version) => version.textMatches && version.kind !== "recall") ?? message;
  const link = el("a", { href: opening(keyOf(message), mid) },
    avatar({ id, name }),
    el("div", {},
      el("div", { className: "line" },
        el("span", {}, el("b", { title: message.from }, isolated(name || id)), el("small", {}, isolated(convTarget ? titleOf(message) : message.where))),
        el("small", {}, dateTime(message.messageDt))),
      el("p", { className: "wrap" }, shown !== message && !message.recalled && el("small", {}, t("Earlier: ", "较早版本：")), ...excerpt(shown)),
      marks(message)));
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (convTarget) go(opening(keyOf(message), mid));
    else showDetails(message, signal);
  };
  const drawn = el("li", { className: "hit" }, link, message.flags && reviewButton(message, signal, reviewed));
  drawn.dataset.mid = mid;
  return drawn;
}

/**
 * The message stays in the list, so that a slip can be taken back.
 * @param {Message} message
 * @param {AbortSignal} signal
 * @param {() => void} changed
 */
function reviewButton(message, signal, changed) {
  let [reviewed, busy] = [message.review !== undefined, false];
  const { by, at = "" } = message.review ?? {};
  const remark = el("small", {}, by && `${by} · ${dateTime(at)}`);
  const button = el("button", { onclick: toggle });
  const draw = () => {
    button.ariaPressed = String(reviewed);
    button.replaceChildren(icon("check"), reviewed ? t("Reviewed", "已复核") : t("Mark as reviewed", "标为已复核"));
  };
  async function toggle() {
    if (busy) return;
    busy = true;
    try {
      await call("/api/audit/review", { body: { mid: message.midStr, versions: countVersions(message), reviewed: !reviewed }, signal });
      reviewed = !reviewed;
      remark.replaceChildren();
      draw();
      changed();
    } catch (error) {
      remark.replaceChildren(failure(error));
    }
    busy = false;
  }
  draw();
  return el("div", { className: "review" }, button, remark);
}
