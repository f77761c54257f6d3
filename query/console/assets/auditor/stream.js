// A window on a conversation of any length, which moves as it is scrolled.
import { el } from "../shell/dom.js";
import { t } from "../shell/language.js";
import { blank, failed, load, loading } from "../shell/states.js";

/** @import { Message } from "./types.js" */
/** @typedef {{ messages: Message[], moreBefore: boolean, moreAfter: boolean }} Stretch */
/** @typedef {{ mid?: string, at?: string, side?: "before" | "after" }} Place */

const mostShown = 200;
/** The next page is asked for this many screens before the edge. */
const screensAhead = 1.5;
const restMillis = 200;

/**
 * @param {object} options
 * @param {(place: Place) => Promise<Stretch>} options.fetch
 * @param {(message: Message) => HTMLElement} options.draw
 * @param {Place} options.start
 * @param {string} [options.hit] The mid to point out.
 * @param {(mid: string | undefined) => void} options.onrest Hears which message is at the top when scrolling ends.
 * @param {AbortSignal} options.signal
 */
export function stream({ fetch, draw, start, hit, onrest, signal }) {
  const list = el("ol", {});
  const edges = { before: newEdge(), after: newEdge() };
  const scroller = el("div", { className: "stream", tabIndex: 0, role: "region", ariaLabel: t("Messages", "消息") });
  const rows = () => /** @type {HTMLElement[]} */ ([...list.children]);
  const topRow = () => rows().find((row) => row.getBoundingClientRect().bottom > scroller.getBoundingClientRect().top + 1);

  /** @param {Message} message */
  const row = (message) => Object.assign(draw(message), message.midStr === hit && { ariaCurrent: "true" });

  function tidy() {
    rows().forEach((each, i, all) => each.classList.toggle("same-day", each.dataset.day === all[i - 1]?.dataset.day));
    const ends = { before: t("The conversation starts here", "会话从这里开始"), after: t("Nothing later is archived", "没有更新的消息") };
    for (const side of /** @type {const} */ (["before", "after"])) {
      if (!edges[side].busy) edges[side].element.replaceChildren(edges[side].more ? loading() : el("p", { className: "empty" }, ends[side]));
    }
  }

  function fillUp() {
    if (signal.aborted || scroller.clientHeight === 0) return;
    const reach = screensAhead * scroller.clientHeight;
    if (scroller.scrollTop < reach) extend("before");
    if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < reach) extend("after");
  }

  /** @param {"before" | "after"} side */
  async function extend(side) {
    const edge = edges[side];
    if (edge.busy || !edge.more) return;
    const outermost = () => rows().at(side === "before" ? 0 : -1);
    const from = outermost();
    edge.busy = true;
    try {
      const page = await fetch({ mid: from?.dataset.mid, side });
      edge.busy = false;
      // The window may have moved the other way meanwhile, and the page would then leave a gap.
      if (from === outermost()) add(side, page);
      fillUp();
    } catch (error) {
      // The edge stays busy, so that scrolling does not ask again and again.
      edge.element.replaceChildren(failed(error, () => {
        edge.busy = false;
        tidy();
        extend(side);
      }));
    }
  }

  /**
   * @param {"before" | "after"} side
   * @param {Stretch} page
   */
  function add(side, page) {
    const anchor = topRow();
    const position = () => anchor?.getBoundingClientRect().bottom ?? 0;
    const was = position();
    list[side === "before" ? "prepend" : "append"](...page.messages.map(row));
    edges[side].more = side === "before" ? page.moreBefore : page.moreAfter;
    const { top, bottom, height } = scroller.getBoundingClientRect();
    const far = (side === "before" ? rows() : rows().reverse()).slice(mostShown).filter((each) => {
      const box = each.getBoundingClientRect();
      return side === "before" ? box.top > bottom + 2 * screensAhead * height : box.bottom < top - 2 * screensAhead * height;
    });
    for (const each of far) each.remove();
    edges[side === "before" ? "after" : "before"].more ||= far.length > 0;
    tidy();
    scroller.scrollTop += position() - was;
  }

  /** @param {Message[]} messages */
  function begin(messages) {
    const index = messages.findIndex((m) => (start.mid ? BigInt(m.midStr) >= BigInt(start.mid) : Date.parse(m.messageDt) >= Date.parse(start.at ?? "")));
    const first = rows()[index];
    scroller.scrollTop = first ? first.offsetTop - (first.ariaCurrent ? scroller.clientHeight / 3 : 0) : scroller.scrollHeight;
    let timer = 0;
    // A scroll that the user did not make is no new place.
    const opened = scroller.scrollTop;
    scroller.onscroll = () => {
      fillUp();
      clearTimeout(timer);
      if (scroller.scrollTop !== opened) timer = setTimeout(() => signal.aborted || onrest(topRow()?.dataset.mid), restMillis);
    };
    fillUp();
  }

  load(scroller, signal, async () => {
    const { messages, moreBefore, moreAfter } = await fetch(start);
    if (messages.length === 0) return [blank("chat", t("No messages", "没有消息"), t("The archive has none of this conversation.", "归档中没有此会话的消息。"))];
    [edges.before.more, edges.after.more] = [moreBefore, moreAfter];
    list.append(...messages.map(row));
    tidy();
    requestAnimationFrame(() => begin(messages));
    return [edges.before.element, list, edges.after.element];
  });
  return scroller;
}

const newEdge = () => ({ element: el("div", { className: "edge" }), more: false, busy: false });
