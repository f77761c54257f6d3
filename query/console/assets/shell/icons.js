import { el, svg } from "./dom.js";

const ring = "M12 3a9 9 0 1 0 .01 0";

/** Strokes on a grid of 24. */
const paths = {
  back: "M15 5l-7 7 7 7",
  bottom: "M12 4v12m-5-5 5 5 5-5M5 20h14",
  calendar: "M4 6h16v14H4zM4 10h16M8 3v4m8-4v4",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  check: "M5 12.5l4.5 4.5L19 7",
  clock: `${ring}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6 6 18",
  disk: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  download: "M12 4v11m-4-4 4 4 4-4M5 16v4h14v-4",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  filter: "M4 7h16M7 12h10m-7 5h4",
  flag: "M6 21V4h12l-2.5 4L18 12H6",
  home: "M4 11l8-7 8 7v9h-5v-6H9v6H4z",
  image: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01",
  inbox: "M4 13l2-8h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  info: `${ring}M12 11v5m0-8h.01`,
  leave: "M10 4H5v16h5m0-8h10m-4-4 4 4-4 4",
  link: "M10 14l4-4M11 7l1-1a4.2 4.2 0 0 1 6 6l-1 1M13 17l-1 1a4.2 4.2 0 0 1-6-6l1-1",
  list: "M9 6h11M9 12h11M9 18h11M4.5 6h.01M4.5 12h.01M4.5 18h.01",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  people: "M9 5a3 3 0 1 0 .01 0M3 20a6 6 0 0 1 12 0M16 5.5a3 3 0 0 1 0 5.5m2 4a6 6 0 0 1 3 5",
  phone: "M5 4h4l1.5 5-2 1.5a11 11 0 0 0 5 5l1.5-2 5 1.5v4C11 21 3 13 5 4",
  place: "M12 21c-9-9-7-17 0-17s9 8 0 17M12 8a2 2 0 1 0 .01 0",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  search: "M10.5 4a6.5 6.5 0 1 0 .01 0M15.5 15.5 20 20",
  shield: "M12 3l7 3v6c0 4-3 7-7 9-4-2-7-5-7-9V6zM9 12l2 2 4-4",
  theme: `${ring}M12 3v18m0-13 6-2m-6 7 9-3m-9 8 8-3`,
  top: "M12 20V8m-5 5 5-5 5 5M5 4h14",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  video: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  voice: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM6 11a6 6 0 0 0 12 0m-6 6v4",
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: paths[name] }));

/**
 * @param {IconName} name
 * @param {string} title
 * @param {() => unknown} onclick
 */
export const iconButton = (name, title, onclick) => el("button", { type: "button", className: `quiet ${name}`, title, ariaLabel: title, onclick }, icon(name));
