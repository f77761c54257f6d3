// What kinds, people and conversations are called.
import { t } from "../shell/language.js";

/** @import { Message } from "./types.js" */

/** @returns {Record<string, string>} */
export const contentKinds = () => ({
  text: t("Text", "文字"), image: t("Picture", "图片"), file: t("File", "文件"), voice: t("Voice", "语音"), video: t("Video", "视频"),
  link: t("Link", "链接"), location: t("Place", "位置"), forward: t("Forwarded messages", "合并转发"), sticker: t("Sticker", "表情"),
  card: t("Card", "名片"), recall: t("Recall", "撤回"), deletion: t("Deletion", "删除"), call: t("Call", "通话"),
  meeting: t("Meeting invitation", "会议邀请"), minutes: t("Meeting minutes", "会议纪要"), articles: t("Articles", "图文"),
  poll: t("Poll", "投票"), poll_result: t("Poll result", "投票结果"), signup: t("Sign-up list", "接龙"), notification: t("Notification", "通知"),
  notice: t("Notice", "系统通知"), tip: t("Tip", "提示"), signal: t("Signal", "信令"), unknown: t("Unknown type", "未知类型"),
});

/** The kinds of conversation, in the order of their convType. */
export const conversationKinds = /** @type {const} */ (["chat", "group", "chatroom", "channel"]);

/**
 * Gives the name that a user had at a message's time.
 * @param {Message} message
 * @param {string} id
 */
export const nameIn = (message, id) => message.people?.find((called) => called.id === id)?.name || id;

/**
 * Gives how an address names a conversation.
 * @param {{ convType: number, convTarget: string }} conversation
 */
export const keyOf = ({ convType, convTarget }) => `${convType}:${convTarget}`;

/** @param {string} key */
export const conversationOf = (key) => ({ convType: parseInt(key), convTarget: key.slice(key.indexOf(":") + 1) });

/**
 * Gives a conversation's name at the time of a message in it.
 * @param {Message} message
 */
export function titleOf(message, { convType, convTarget } = /** @type {{ convType: number, convTarget: string }} */ (message)) {
  if (convType !== 0) return message.convName || convTarget;
  return [...new Set(convTarget.split("|"))].map((id) => nameIn(message, id)).join(t(" and ", "、"));
}
