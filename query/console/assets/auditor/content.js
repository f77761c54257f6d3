// Draws what one version of a message says, each kind as what it is.
import { badge, el, fact, isolated } from "../shell/dom.js";
import { icon } from "../shell/icons.js";
import { dateTime, t } from "../shell/language.js";
import { marked, marker } from "./highlight.js";
import { attachment, duration, media, thumbnail } from "./media.js";
import { contentKinds, nameIn } from "./names.js";

/** @import { Item, Message, Parts, Version } from "./types.js" */
/** @import { Child } from "../shell/dom.js" */
/** @typedef {{ message: Message, version: Version, mark: (text: string) => Child[] }} Setting */

/** A forward of more messages starts folded, unless it holds a match. */
const unfoldedItems = 5;

/** @type {Record<string, import("../shell/icons.js").IconName>} */
const icons = { link: "link", location: "place", card: "people", forward: "chat", call: "phone", meeting: "video", poll: "list", poll_result: "list", signup: "list" };

/** @param {Version} version */
export const isNotice = ({ kind }) => ["notice", "signal", "tip"].includes(kind);

/** @param {Version} version */
export const isWithdrawal = ({ kind, parts }) => ["recall", "deletion"].includes(kind) && !parts?.target;

/**
 * @param {Message} message
 * @param {Version} version
 */
export function content(message, version) {
  const { parts, text, textMatches = [] } = version;
  if (!parts) return el("p", { className: "wrap" }, ...marked(text, textMatches));
  const setting = { message, version, mark: marker(version) };
  // The server has put these into a sentence, in brackets.
  if (["notice", "signal"].includes(parts.kind) || parts.target) return el("p", { className: "wrap" }, ...setting.mark(text.replace(/^\[(.*?)\](?= |$)/s, "$1")));
  return draw(parts, "", setting);
}

/**
 * @param {Parts} parts
 * @param {string} path Where the parts are in their version, as its files name that.
 * @param {Setting} setting
 * @returns {HTMLElement}
 */
function draw(parts, path, setting) {
  const { mark, version } = setting;
  const fileAt = (/** @type {string} */ name) => version.files?.find((file) => file.path === path + name);
  const [file, cover] = [fileAt("url"), fileAt("picture")];
  const small = path ? parts.thumbnail : version.payload.binaryContent;
  const plays = ["image", "sticker", "voice", "video"].includes(parts.kind);
  const framed = !plays && !["text", "tip", "file"].includes(parts.kind) && !parts.original;
  return el("div", { className: framed ? "parts framed" : "parts" },
    framed && heading(parts, setting.message),
    parts.quote && inner(parts.quote, `${path}quote/`, setting),
    parts.original && draw(parts.original.content, `${path}original/content/`, setting),
    plays && media(parts, file, ["image", "video"].includes(parts.kind) ? small : undefined),
    parts.kind === "file" ? attachment(file, mark(parts.title || file?.name || ""), parts) : !!parts.title && el("b", { className: "wrap" }, ...mark(parts.title)),
    !!parts.text && el("p", { className: "wrap" }, ...mark(parts.text)),
    !!cover?.link && media({ kind: "image" }, cover, undefined),
    parts.kind === "location" && thumbnail(small),
    !!parts.address && address(parts.address, mark),
    facts(parts, setting),
    parts.items && items(parts.items, path, setting),
    !plays && parts.kind !== "file" && !!parts.url && attachment(file, [parts.kind === "forward" ? t("All the forwarded messages", "完整的转发记录") : file?.name]),
    ...(path ? [] : version.files ?? []).filter((listed) => !listed.path).map((listed) => attachment(listed, [listed.name])),
    !!parts.damaged && badge("warn", t("partly unreadable", "部分内容无法解析")));
}

/**
 * @param {Parts} parts
 * @param {Message} message
 */
function heading({ kind, type, audioOnly, event, actor }, message) {
  const label = kind === "call" ? (audioOnly ? t("Voice call", "语音通话") : t("Video call", "视频通话")) : contentKinds()[kind] ?? kind;
  const detail = kind === "unknown" ? type : event ?? (actor && nameIn(message, actor));
  return el("small", { className: "kind" }, icon(icons[kind] ?? "info"), label, !!detail && isolated(`· ${detail}`));
}

/**
 * Shows where a link leads, and lets only a web address be followed.
 * @param {string} href
 * @param {Setting["mark"]} mark
 */
function address(href, mark) {
  if (!/^https?:\/\//i.test(href)) return el("small", { className: "wrap" }, ...mark(href));
  return el("a", { className: "link wrap", href, target: "_blank", rel: "noopener noreferrer" }, ...mark(href));
}

/**
 * @param {Parts} parts
 * @param {Setting} setting
 */
function facts({ kind, place, card, users, start, duration: millis, fields = [] }, { message, mark }) {
  const rows = [
    place && fact(t("Latitude, longitude", "纬度，经度"), `${place.latitude}, ${place.longitude}`),
    card && fact("ID", isolated(card.id)),
    kind !== "text" && users && fact(t("With", "参与者"), isolated(users.map((id) => nameIn(message, id)).join(t(", ", "、")))),
    !!start && start > 0 && fact(t("Start", "开始时间"), dateTime(start)),
    kind === "call" && !!millis && fact(t("Length", "时长"), duration(millis)),
    ...fields.map(({ name, value }) => el("div", {}, !!name && el("dt", {}, ...mark(name)), el("dd", { className: "wrap" }, ...mark(value)))),
  ];
  return rows.some(Boolean) && el("dl", {}, ...rows);
}

/**
 * @param {Item[]} all
 * @param {string} path
 * @param {Setting} setting
 */
function items(all, path, setting) {
  const drawn = all.map((item, i) => inner(item, `${path}items/${i}/`, setting));
  if (all.length <= unfoldedItems) return el("div", { className: "parts" }, ...drawn);
  const open = drawn.some((item) => item.querySelector("mark"));
  return el("details", { open }, el("summary", {}, t(`${all.length} items`, `共 ${all.length} 条`)), el("div", { className: "parts" }, ...drawn));
}

/**
 * @param {Item} item
 * @param {string} path
 * @param {Setting} setting
 */
function inner({ sender, senderName, sentAt = 0, content: parts }, path, setting) {
  // A quote's name is whatever its writer put there, so the archive's own stands beside it.
  const who = [...new Set([senderName !== sender && senderName, sender && nameIn(setting.message, sender)])].filter(Boolean).join(" / ");
  return el("blockquote", {},
    (who !== "" || sentAt > 0) && el("small", {}, isolated(who), sentAt > 0 && ` ${dateTime(sentAt)}`),
    draw(parts, `${path}content/`, setting));
}
