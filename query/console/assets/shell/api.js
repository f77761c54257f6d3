import { t } from "./language.js";
import { explain } from "./refusals.js";

const key = "wfarchive.token";

/** The server gives up on any request but a download after 50 s. */
const patienceMillis = 60_000;

/** The token is kept until the browser tab closes. */
export const token = {
  get: () => sessionStorage.getItem(key),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(key, value),
};

/** Fires "ended" on signing out, with the reason as its detail unless the user asked for it. */
export const session = new EventTarget();

/** @param {Error} [reason] */
export function signOut(reason) {
  sessionStorage.removeItem(key);
  session.dispatchEvent(new CustomEvent("ended", { detail: reason }));
}

/** Refusal is a reply other than success. Its message is in the user's language. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {import("./refusals.js").Envelope} envelope
   */
  constructor(status, envelope) {
    super(explain(status, envelope));
    this.status = status;
    this.reason = envelope.reason;
    this.data = envelope.data;
  }
}

/** @param {unknown} cause */
export function silence(cause) {
  throw new Error(t("The server does not answer.", "服务器无响应。"), { cause });
}

/**
 * Sends a GET, or a POST if there is a body. Anything but success is thrown.
 * @param {string} path
 * @param {{ body?: object, signal?: AbortSignal }} [options]
 * @returns {Promise<Response>}
 */
export async function request(path, { body, signal } = {}) {
  // A header takes bytes, and a token may be any text.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get() ?? ""));
  const response = /** @type {Response} */ (await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal,
  }).catch(silence));
  if (response.ok) return response;
  if (response.status === 401) {
    signOut(new Error(t("Your token no longer works: it was changed or withdrawn. Sign in with another.", "令牌已被更换或撤销，请用新的令牌登录。")));
  }
  // A proxy's refusal has no envelope.
  throw new Refusal(response.status, await response.json().catch(() => ({ message: `HTTP ${response.status}` })));
}

/**
 * Returns the data of a reply's envelope.
 * @template Data
 * @param {string} path
 * @param {{ body?: object, signal?: AbortSignal }} [options]
 * @returns {Promise<Data>}
 */
export async function call(path, { body, signal } = {}) {
  const patience = AbortSignal.timeout(patienceMillis);
  const response = await request(path, { body, signal: signal ? AbortSignal.any([signal, patience]) : patience });
  return (await response.json().catch(silence)).data;
}
