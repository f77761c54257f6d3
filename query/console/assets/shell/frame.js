import { addressOf } from "./address.js";
import { signOut } from "./api.js";
import { toasts } from "./dialog.js";
import { el } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { locale, switchLanguage, t } from "./language.js";

/** @import { Screen } from "../screens.js" */

const schemeKey = "wfarchive.scheme";

export function applyPreferences() {
  document.documentElement.lang = locale();
  document.documentElement.style.colorScheme = localStorage.getItem(schemeKey) ?? "";
}

/** A second switch goes back to following the system. */
function switchScheme() {
  if (localStorage.getItem(schemeKey)) localStorage.removeItem(schemeKey);
  else localStorage.setItem(schemeKey, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyPreferences();
}

/**
 * @param {Screen[]} screens
 * @param {Screen | undefined} shown
 * @param {string | undefined} holder
 * @param {() => void} redraw
 */
export function sidebar(screens, shown, holder, redraw) {
  const roles = { operator: t("Operate", "运维"), auditor: t("Audit", "审计") };
  const links = screens.flatMap((screen, i) => [
    screen.role !== screens[i - 1]?.role && el("span", { className: "section" }, roles[screen.role]),
    el("a", { href: addressOf(screen.id), ariaCurrent: screen === shown ? "page" : null }, icon(screen.icon), screen.title()),
  ]);
  const translate = () => {
    switchLanguage();
    redraw();
  };
  const nav = el("nav", {}, ...links);
  // At phone width the links scroll sideways.
  queueMicrotask(() => (nav.scrollLeft = (/** @type {HTMLElement | null} */ (nav.querySelector("[aria-current]"))?.offsetLeft ?? 0) - innerWidth / 3));
  return el("header", { className: holder ? "sidebar" : "sidebar signed-out" },
    el("h1", {}, el("img", { src: "/console/logo.svg", alt: "" }), "wfarchive"),
    nav,
    el("div", { className: "account" },
      holder !== undefined && el("span", { className: "holder" }, holder),
      el("button", { id: "language", className: "quiet", onclick: translate }, t("中文", "EN")),
      iconButton("theme", t("Light or dark", "浅色或深色"), switchScheme),
      holder !== undefined && Object.assign(iconButton("leave", t("Sign out", "退出"), () => signOut()), { id: "sign-out" })),
    toasts);
}
