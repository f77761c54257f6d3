import { call, token } from "./api.js";
import { el, failure, field } from "./dom.js";
import { t } from "./language.js";

/** @typedef {{ name: string, roles: string[] }} Holder */

const patienceMillis = 10_000;

/**
 * Asks for a token, and first tries the one that this tab has kept.
 * @param {HTMLElement} root
 * @param {AbortSignal} closed
 * @param {unknown} whySignedOut
 * @param {(holder: Holder) => void} done
 */
export function signIn(root, closed, whySignedOut, done) {
  const input = el("input", { id: "token", type: "password", required: true, autocomplete: "current-password", value: token.get() ?? "" });
  const outcome = el("div", {}, whySignedOut !== undefined && failure(whySignedOut));
  const button = el("button", { className: "primary" }, t("Sign in", "登录"));
  const form = el("form", { className: "card sign-in" },
    el("h2", {}, t("Sign in to the chat archive", "登录聊天归档")),
    field(t("Your token", "访问令牌"), input), outcome, button,
    el("p", { className: "muted" }, t("Whoever runs the archive gives out tokens. Yours is kept until this tab closes.", "令牌由归档的管理员发放，仅保留到此标签页关闭。")));

  async function attempt() {
    token.set(input.value.trim());
    outcome.replaceChildren();
    Object.assign(button, { disabled: true, textContent: t("Signing in…", "正在登录…") });
    try {
      done(await call("/api/whoami", { signal: AbortSignal.any([closed, AbortSignal.timeout(patienceMillis)]) }));
    } catch (error) {
      outcome.replaceChildren(failure(error));
      Object.assign(button, { disabled: false, textContent: t("Sign in", "登录") });
      input.focus();
      input.select();
    }
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    attempt();
  };
  root.append(form);
  input.focus();
  if (input.value) attempt();
}
