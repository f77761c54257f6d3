import { chats } from "./auditor/chats.js";
import { flags, search } from "./auditor/search.js";
import { auditLog } from "./operator/audit-log.js";
import { home } from "./operator/home.js";
import { ledger } from "./operator/ledger.js";
import { letters } from "./operator/letters.js";
import { pipeline } from "./operator/pipeline.js";
import { purge } from "./operator/purge.js";
import "./operator/refusals.js";
import { retention } from "./operator/retention.js";

/**
 * @typedef {object} Screen
 * @property {string} id Follows # in the address.
 * @property {() => string} title
 * @property {import("./shell/icons.js").IconName} icon
 * @property {"operator" | "auditor"} role Only tokens with this role see it.
 * @property {(root: HTMLElement, closed: AbortSignal, params: URLSearchParams) => Follow | void | Promise<void>} open
 *   Fills an empty element. It is opened anew when its parameters change, unless it returns a function that follows them.
 */

/** @typedef {(params: URLSearchParams) => void} Follow */

/** @type {Screen[]} */
export const screens = [
  home,
  pipeline,
  purge,
  retention,
  letters,
  ledger,

  chats,
  search,
  flags,
  auditLog,
];
