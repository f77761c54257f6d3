import { el } from "./dom.js";
import { icon } from "./icons.js";

/**
 * Draws a stand-in for a portrait, in a colour that follows from the id.
 * @param {{ id: string, name?: string, kind?: string }} party
 */
export function avatar({ id, name, kind = "user" }) {
  const letters = [...(name || id)];
  // A Chinese name is told apart by its end.
  const initial = /^\p{Script=Han}{2,4}$/u.test(name ?? "") ? letters.at(-1) : letters.at(0)?.toUpperCase();
  const drawn = el("span", { className: "avatar", ariaHidden: "true" }, kind === "user" ? initial : icon("people"));
  drawn.style.setProperty("--hue", String([...id].reduce((hue, letter) => (hue * 31 + letter.charCodeAt(0) * 7) % 360, 0)));
  return drawn;
}
