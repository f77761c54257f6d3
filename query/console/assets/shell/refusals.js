import { t } from "./language.js";

/** @typedef {{ message: string, reason?: string, data?: any }} Envelope */
/** @typedef {Record<string, (data: any, english: string) => string>} Wordings By the reason in the envelope. */

/** @param {{ candidates?: { name: string, ref: string }[] }} doubt */
const candidates = (doubt) => (doubt.candidates ?? []).map(({ name, ref }) => `${name} (${ref})`).join(t(", ", "、"));

/** @type {Wordings} */
const wordings = {
  unknown_name: (doubt) =>
    t(`The archive knows nobody and nothing called “${doubt.name}”.`, `归档中没有名为“${doubt.name}”的用户或会话。`) +
    (candidates(doubt) && t(` Did you mean ${candidates(doubt)}?`, `是否要找：${candidates(doubt)}？`)),
  shared_name: (doubt) => t(`Several are called “${doubt.name}”. Choose one: ${candidates(doubt)}.`, `“${doubt.name}”有重名，请从中选择：${candidates(doubt)}。`),
};

/** @param {Wordings} more */
export const addRefusals = (more) => Object.assign(wordings, more);

/**
 * Gives nothing for a reason that has no wording.
 * @param {Envelope} envelope
 */
export const wordRefusal = ({ message, reason = "", data }) => (Object.hasOwn(wordings, reason) ? wordings[reason](data, sentence(message)) : undefined);

/**
 * Words a refusal by its reason, or else by its status, with the server's own words after it.
 * @param {number} status
 * @param {Envelope} envelope
 */
export function explain(status, envelope) {
  const [worded, { message }] = [wordRefusal(envelope), envelope];
  if (worded) return worded;
  if (status === 401) return t("The server does not know this token.", "令牌无效。");
  if (status === 403) return t(sentence(message), `此令牌无权执行该操作（${message}）。`);
  if (status >= 500) return t(sentence(message), `服务暂时不可用，请稍后重试（${message}）。`);
  return t(sentence(message), `请求被拒绝（${message}）。`);
}

/** @param {string} text */
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
