import { call } from "./api.js";
import { avatar } from "./avatar.js";
import { el, failure, isolated } from "./dom.js";
import { t } from "./language.js";
import { latestOnly, loading } from "./states.js";

/** @typedef {"user" | "group" | "channel" | "chatroom" | "chat"} PartyKind A chat is two users, with a comma between. */
/**
 * @typedef {object} Party
 * @property {PartyKind} kind
 * @property {string} id
 * @property {string} ref What the API takes for it.
 * @property {string} name
 * @property {{ name: string }[]} [names]
 * @property {string} [login]
 * @property {string} [alias]
 * @property {boolean} [robot]
 * @property {boolean} [ended]
 */

const pauseMillis = 250;

/** @returns {Record<PartyKind, string>} */
export const partyKinds = () => ({
  user: t("Person", "用户"), group: t("Group", "群组"), channel: t("Channel", "频道"), chatroom: t("Chatroom", "聊天室"), chat: t("Private chat", "单聊"),
});

/**
 * Stands for a party of which only what was typed or addressed is known.
 * @param {PartyKind} kind
 * @param {string} ref
 * @returns {Party}
 */
export const unnamed = (kind, ref) => ({ kind, id: ref, ref, name: "" });

/**
 * Makes a box that finds people and groups by name. Its form cannot be sent with text that was not chosen from the list.
 * @param {object} options
 * @param {string} options.id
 * @param {PartyKind[]} options.kinds
 * @param {AbortSignal} options.signal
 * @param {string} [options.path] The route that finds them.
 * @param {(party: Party) => void} [options.onpick]
 */
export function picker({ id, kinds, signal, path = "/api/audit/people", onpick }) {
  const input = el("input", {
    id, role: "combobox", autocomplete: "off", spellcheck: false, maxLength: 256, ariaExpanded: "false", ariaAutoComplete: "list",
    placeholder: t("Name, pinyin or id", "名称、拼音或 ID"),
  });
  // The box keeps the focus while an option is clicked.
  const list = el("div", { id: `${id}-options`, className: "options", role: "listbox", hidden: true, onmousedown: (event) => event.preventDefault() });
  input.setAttribute("aria-controls", list.id);
  const nextSignal = latestOnly(signal);
  /** @type {Party | undefined} */
  let chosen;
  /** @type {Party[]} */
  let offered = [];
  let [active, timer] = [0, 0];

  /** @param {Party} [party] */
  function set(party) {
    chosen = party;
    input.value = party ? party.name || party.ref : "";
    input.title = party?.ref ?? "";
    input.setCustomValidity("");
    close();
  }

  function close() {
    clearTimeout(timer);
    nextSignal();
    show([]);
  }

  /**
   * @param {Party[]} parties
   * @param {HTMLElement} [remark]
   */
  function show(parties, remark) {
    offered = parties;
    list.replaceChildren(...parties.map((party, i) => option(`${list.id}-${i}`, party, pick)), ...(remark ? [remark] : []));
    list.hidden = !list.hasChildNodes();
    input.ariaExpanded = String(!list.hidden);
    activate(0);
  }

  /** @param {number} index */
  function activate(index) {
    active = index;
    offered.forEach((_, i) => (list.children[i].ariaSelected = String(i === index)));
    input.setAttribute("aria-activedescendant", offered.length > 0 ? list.children[index].id : "");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Party} party */
  function pick(party) {
    set(party);
    onpick?.(party);
  }

  /** @param {string} words */
  async function find(words) {
    const latest = nextSignal();
    try {
      /** @type {{ candidates: Party[], more: boolean }} */
      const found = await call(path, { body: { words, kind: kinds.length === 1 ? kinds[0] : undefined }, signal: latest });
      const parties = found.candidates.filter((party) => kinds.includes(party.kind));
      const remark = (/** @type {string} */ text) => el("p", { className: "muted" }, text);
      if (kinds.includes("chat") && /.[,，、]./.test(words)) show([unnamed("chat", words), ...parties]);
      else if (parties.length > 0) show(parties, found.more ? remark(t("Type more to see others.", "继续输入以缩小范围。")) : undefined);
      else show(kinds.filter((kind) => kind !== "chat").map((kind) => unnamed(kind, words)), remark(t("No name matches. You can use it as an id.", "没有匹配的名称，可将其作为 ID 使用。")));
    } catch (error) {
      if (!latest.aborted) show([], failure(error));
    }
  }

  input.oninput = () => {
    const words = input.value.trim();
    chosen = undefined;
    close();
    input.setCustomValidity(words && t("Choose one from the list, or empty the box.", "请从列表中选择，或清空此框。"));
    if (!words) return;
    show([], loading());
    timer = setTimeout(find, pauseMillis, words);
  };
  input.onkeydown = (event) => {
    if (event.isComposing || list.hidden) return;
    const step = { ArrowDown: 1, ArrowUp: offered.length - 1 }[event.key];
    if (event.key === "Escape") close();
    else if (event.key === "Enter") offered[active] && pick(offered[active]);
    else if (step !== undefined && offered.length > 0) activate((active + step) % offered.length);
    else return;
    event.preventDefault();
  };
  input.onblur = close;
  input.onfocus = () => (chosen ? input.select() : input.dispatchEvent(new Event("input")));
  return { element: el("div", { className: "picker" }, input, list), input, set, get: () => chosen };
}

/**
 * @param {string} id
 * @param {Party} party
 * @param {(party: Party) => void} pick
 */
function option(id, party, pick) {
  const former = (party.names ?? []).map(({ name }) => name).filter((name) => name !== party.name);
  const details = [
    party.robot ? t("Robot", "机器人") : partyKinds()[party.kind], party.name && party.ref, party.login !== party.ref && party.login, party.alias,
    former.length > 0 && t(`formerly ${former.join(", ")}`, `曾用名 ${former.join("、")}`),
    party.ended && (party.kind === "user" ? t("account closed", "已注销") : t("dismissed", "已解散")),
  ];
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    // A label around the box would take the click as its own.
    event.preventDefault();
    pick(party);
  };
  return el("div", { id, className: "row", role: "option", onclick },
    avatar(party),
    el("div", {}, el("b", {}, isolated(party.name || party.ref)), el("small", {}, details.filter(Boolean).join(" · "))));
}
