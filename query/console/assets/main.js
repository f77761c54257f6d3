import { auditorRefusals } from "./auditor/refusals.js";
import { screens } from "./screens.js";
import { current } from "./shell/address.js";
import { session } from "./shell/api.js";
import { el } from "./shell/dom.js";
import { applyPreferences, sidebar } from "./shell/frame.js";
import { addRefusals } from "./shell/refusals.js";
import { signIn } from "./shell/sign-in.js";

/** @import { Follow, Screen } from "./screens.js" */

/** @type {import("./shell/sign-in.js").Holder | undefined} */
let holder;
/** @type {{ screen?: Screen, follow?: Follow, closing: AbortController }} */
let shown = { closing: new AbortController() };
/** @type {unknown} */
let whySignedOut;

const allowed = () => screens.filter((screen) => holder?.roles.includes(screen.role));
const addressed = () => allowed().find((screen) => screen.id === current().id) ?? allowed().at(0);

function render() {
  shown.closing.abort();
  const [screen, closing, focused] = [addressed(), new AbortController(), document.activeElement?.id];
  shown = { screen, closing };
  applyPreferences();
  document.title = screen ? `${screen.title()} · wfarchive` : "wfarchive";
  const main = el("main", { tabIndex: -1 });
  document.body.replaceChildren(sidebar(allowed(), screen, holder?.name, render), main);
  (document.getElementById(focused ?? "") ?? main).focus({ preventScroll: true });
  if (!screen) return signIn(main, closing.signal, whySignedOut, signedIn);
  const follow = screen.open(main, closing.signal, current().params);
  if (typeof follow === "function") shown.follow = follow;
}

/** @param {import("./shell/sign-in.js").Holder} known */
function signedIn(known) {
  [holder, whySignedOut] = [known, undefined];
  render();
}

session.addEventListener("ended", (event) => {
  if (!holder) return;
  [holder, whySignedOut] = [undefined, /** @type {CustomEvent} */ (event).detail ?? undefined];
  render();
});

addRefusals(auditorRefusals);
addEventListener("hashchange", () => (shown.follow && shown.screen === addressed() ? shown.follow(current().params) : render()));
render();
