import { t } from "../shell/language.js";
import { addRefusals } from "../shell/refusals.js";

addRefusals({
  already_revoked: () => t("This decision is already revoked.", "该决定已被撤销。"),
  bad_chat: () => t("Name a private chat by its two people, with a comma between.", "请填写单聊双方，用逗号分隔。"),
  bad_period: () => t("A period is a whole number of days or years, up to 200 years.", "期限须为整数天或整数年，最长 200 年。"),
  clocks_differ: (_, english) => t(english, "ClickHouse 与本节点的时钟相差过大，而抹除以当前时刻为界。请先校准两者的时钟。"),
  empty_range: () => t("The first day must not be after the last.", "开始日期不能晚于结束日期。"),
  erasure_reaches_others: ({ id }, english) => t(english, `该 ID 此前还属于别人，抹除会一并涉及他们。如确需全部抹除，请直接使用 ID ${id}。`),
  future_date: () => t("That date is in the future.", "该日期尚未到来。"),
  lacks_settings: ({ settings }, english) => t(english, `本节点未设置 ${settings.join(" 和 ")}。请设置后重启，或在已设置的主机上运行命令。`),
  no_such_hold: () => t("This hold is no longer in force.", "该保全已不再生效。"),
  no_such_letter: () => t("There is no such dead letter: it was stored or dropped meanwhile.", "该死信已不存在：它已入库或已被丢弃。"),
  no_such_period: () => t("No period is set for this any more.", "该保留期限已不存在。"),
  no_such_purge: () => t("These deletes have been answered or regrouped meanwhile. Look at the list again.", "这批删除已被确认或重新归组，请重新查看列表。"),
  purge_running: () => t("Another purge of this database is running.", "该数据库已有清理正在进行。"),
  task_not_running: () => t("It has already ended.", "该任务已经结束。"),
  task_running: ({ actor }) => t(`${actor} has already started this, and it is still running.`, `${actor} 已启动同类任务，目前仍在运行。`),
  too_long: () => t("The name or the reason is too long.", "名称或原因过长。"),
  young_date: () => t("That date is under a week ago, which needs a confirmation of its own.", "该日期距今不足一周，需要单独确认。"),
});
