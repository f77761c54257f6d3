import { request, session } from "../shell/api.js";
import { dayOf } from "../shell/days.js";
import { toast } from "../shell/dialog.js";
import { el, failure, notice } from "../shell/dom.js";
import { iconButton } from "../shell/icons.js";
import { bytes, t } from "../shell/language.js";
import { loading } from "../shell/states.js";

/**
 * Fetches an export and hands it to the browser once it is whole. It goes on when the screen is left.
 * @param {object} body
 */
export async function download(body) {
  const [dismissed, running] = [new AbortController(), new AbortController()];
  const status = loading(t("Exporting…", "正在导出…"));
  const dismiss = () => dismissed.abort();
  const shown = toast(status, iconButton("close", t("Cancel or dismiss", "取消或关闭"), dismiss));
  dismissed.signal.addEventListener("abort", () => shown.remove());
  session.addEventListener("ended", dismiss, { signal: dismissed.signal });
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: running.signal });
  let received = 0;
  const meter = new TransformStream({
    transform(chunk, onward) {
      status.textContent = `${t("Exporting…", "正在导出…")} ${bytes((received += chunk.length))}`;
      onward.enqueue(chunk);
    },
  });
  try {
    const response = await request("/api/audit/export", { body, signal: dismissed.signal });
    const zip = await new Response(response.body?.pipeThrough(meter)).blob().catch((cause) => {
      throw new Error(t("The export broke off, and nothing was saved. Try again, or export fewer days.", "导出中断，未保存任何文件。请重试，或缩小日期范围。"), { cause });
    });
    const link = el("a", { className: "link", href: URL.createObjectURL(zip), download: `wfarchive-export-${dayOf(Date.now())}.zip` }, t("Save again", "再次保存"));
    dismissed.signal.addEventListener("abort", () => URL.revokeObjectURL(link.href));
    link.click();
    status.replaceWith(notice("good", t(`The export is complete: ${bytes(zip.size)}.`, `导出完成，共 ${bytes(zip.size)}。`)), link);
  } catch (error) {
    status.replaceWith(failure(error));
  }
  running.abort();
}
