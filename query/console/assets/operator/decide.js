// Every decision takes the same way: say what is wanted, see what it would do, and confirm.
import { request, silence } from "../shell/api.js";
import { openDialog } from "../shell/dialog.js";
import { el, fact, field, notice } from "../shell/dom.js";
import { number, t } from "../shell/language.js";
import { consent, retyped, step } from "./confirm.js";
import { decisionKinds, detailOf, notesOf } from "./decisions.js";
import { about, figure } from "./words.js";

/** @import { Child } from "../shell/dom.js" */
/** @import { Outcome } from "./decisions.js" */
/**
 * @typedef {object} Proposal
 * @property {string} title
 * @property {string} path Under /api/admin.
 * @property {string} effect What follows from it.
 * @property {(signal: AbortSignal) => { controls: Child[], read: () => object }} ask
 */

/**
 * Counting a large archive may take minutes, so this waits for as long as the server does.
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<Outcome>}
 */
const send = async (path, body, signal) => (await (await request(`/api/admin/${path}`, { body, signal })).json().catch(silence)).data;

/**
 * @param {Proposal} proposal
 * @param {AbortSignal} closed
 * @param {(said: Child[]) => void} decided
 */
export function decide({ title, path, effect, ask }, closed, decided) {
  const { body, close, signal } = openDialog(title, closed);
  const { controls, read } = ask(signal);
  const reason = el("input", { id: "reason", maxLength: 500, autocomplete: "off" });
  const asking = step({ label: t("Preview", "预览"), work: preview, leave: close }, about(effect), ...controls, field(t("Reason, for the ledger", "原因（记入台账）"), reason));

  /** @param {HTMLElement} form */
  function show(form) {
    body.replaceChildren(form);
    /** @type {HTMLElement | null} */ (form.querySelector("select, input, button"))?.focus();
  }

  async function preview() {
    const wanted = { ...read(), reason: reason.value };
    const outcome = await send(path, { ...wanted, preview: true }, signal);
    const { kind, user = "" } = outcome.decision;
    const work = async () => {
      // No signal: once it is sent, its outcome must be told.
      const made = await send(path, { ...wanted, yes: true });
      close();
      decided([notice("good", `${decisionKinds()[kind]} · ${subjectLine(made)}`), ...notesOf(made)]);
    };
    const removesNow = Object.values(outcome.removes).some((count) => count > 0);
    const mayRemove = removesNow || kind === "clear" || Boolean(outcome.decision.periodMillis);
    show(step({ label: title, danger: mayRemove || kind === "erase", work, leave: () => show(asking), leaveLabel: t("Back", "返回") },
      el("h3", {}, subjectLine(outcome)),
      kind === "hold" ? about(effect) : counts(outcome),
      ...notesOf(outcome),
      kind === "erase" ? retyped(user) : mayRemove && consent(t("I understand that what is removed, now or later, cannot be brought back.", "我已了解：现在或今后被移除的消息都无法找回。"))));
  }
  show(asking);
}

/** @param {Outcome} outcome */
const subjectLine = ({ decision, about: names }) => detailOf({ ...decision, names });

/** @param {Outcome} outcome */
const counts = ({ removes, held }) =>
  el("div", { id: "preview", className: "preview" },
    figure(number(removes.messages), t("messages would be removed at once", "条消息将被立即移除")),
    el("dl", {},
      removes.timelineRows > 0 && fact(t("Entries in people's timelines", "用户时间线记录"), number(removes.timelineRows)),
      removes.names > 0 && fact(t("Names and aliases", "名称和昵称"), number(removes.names)),
      removes.deadLetters > 0 && fact(t("Dead letters", "死信"), number(removes.deadLetters)),
      held.messages > 0 && fact(t("Messages that holds keep", "因保全而保留的消息"), number(held.messages))));
