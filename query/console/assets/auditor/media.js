// A message's files. Only the archive's own links are loaded, never a sender's address.
import { el, isolated } from "../shell/dom.js";
import { icon } from "../shell/icons.js";
import { bytes, t } from "../shell/language.js";
import { contentKinds } from "./names.js";

/** @import { File, Parts } from "./types.js" */
/** @import { Child } from "../shell/dom.js" */

/** @param {File} [file] */
function whyMissing(file) {
  if (file?.state === "waiting") return t("still being copied", "正在归档");
  if (file?.state === "gone") return t("gone before it could be archived", "归档前已被删除");
  if (file?.state === "kept") return t("archived, but out of reach now", "已归档，但暂时无法读取");
  return t("not in the archive", "未归档");
}

/** @param {number} millis */
export const duration = (millis) => `${Math.floor(millis / 60_000)}:${String(Math.floor(millis / 1000) % 60).padStart(2, "0")}`;

/**
 * Shows each control of direction, with which a program's name can pass for a document's.
 * @param {Child} part
 */
const straight = (part) => (typeof part === "string" ? part.replace(/\p{Bidi_Control}/gu, "\ufffd") : part);

/**
 * Draws a file to download.
 * @param {File | undefined} file
 * @param {Child[]} name
 * @param {Parts} [parts]
 */
export function attachment(file, name, parts) {
  const size = file?.bytes ?? parts?.size;
  const about = [parts?.duration && duration(parts.duration), size && bytes(size), !file?.link && whyMissing(file)].filter(Boolean).join(" · ");
  const drawn = /** @type {const} */ (["image", "video", "voice"]).find((kind) => kind === parts?.kind) ?? "file";
  const inside = [icon(drawn), el("span", {}, isolated(...name.map(straight)), el("small", {}, about))];
  return file?.link ? el("a", { className: "attachment", href: file.link, download: "" }, ...inside, icon("download")) : el("div", { className: "attachment missing" }, ...inside);
}

/** @param {string | undefined} base64 */
export function thumbnail(base64) {
  return !!base64 && el("img", { className: "picture", alt: "", src: `data:image/jpeg;base64,${base64}`, onerror: (event) => event instanceof Event && /** @type {Element} */ (event.target).remove() });
}

/**
 * Draws a picture, a voice message or a video. What the browser cannot show becomes a file to download.
 * @param {Parts} parts
 * @param {File | undefined} file
 * @param {string | undefined} small The thumbnail that came with it.
 */
export function media(parts, file, small) {
  const label = contentKinds()[parts.kind];
  const plainly = () => el("div", { className: "parts" }, thumbnail(small), attachment(file, [label], parts));
  const { link: src, type = "" } = file ?? {};
  if (!src || !/^(image|audio|video)\//.test(type)) return plainly();
  const onerror = () => drawn.replaceWith(plainly());
  // Each fetch is written to the audit log, so none is made before it is needed.
  const player = { src, onerror, controls: true, preload: /** @type {const} */ ("none") };
  /** @type {HTMLElement} */
  const drawn = type.startsWith("image")
    ? el("a", { href: src, target: "_blank" }, el("img", { className: `picture ${parts.kind}`, alt: label, loading: "lazy", onerror, src }))
    : el("div", { className: "parts" },
      parts.kind === "voice" ? el("audio", player) : el("video", { ...player, className: "picture", ...(small && { poster: `data:image/jpeg;base64,${small}` }) }),
      el("small", {}, [label, parts.duration && duration(parts.duration)].filter(Boolean).join(" · ")));
  return drawn;
}
