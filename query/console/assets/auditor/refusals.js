import { t } from "../shell/language.js";

/** @type {import("../shell/refusals.js").Wordings} */
export const auditorRefusals = {
  query_not_utf8: (_, english) => t(english, "搜索内容含有无效字符。"),
  query_brackets: (_, english) => t(english, "括号不能用来分组：“甲 乙 OR 丙”表示含“甲”，且含“乙”或“丙”。要搜索括号本身，请加引号。"),
  query_blank: (_, english) => t(english, "搜索内容是空白的。"),
  query_operator: (_, english) => t(english, "OR 和 AND 应写在两个词之间，NOT 应写在词前。要搜索它们本身，请加引号。"),
  query_negated_alternative: (_, english) => t(english, "OR 不能连接要排除的词。要排除两个词，请写成“-甲 -乙”。"),
  query_too_many_words: (_, english) => t(english, "搜索词太多，请分几次搜索，或改用关注词。"),
  query_long_word: (_, english) => t(english, "有一个词或短语太长，请只搜索其中一部分。"),
  query_lone_minus: (_, english) => t(english, "减号应紧挨着要排除的词。要搜索减号本身，请加引号。"),
  query_open_quote: (_, english) => t(english, "有一个引号没有闭合，请补上。"),
  query_empty_quotes: (_, english) => t(english, "引号里没有内容，请填写或删除。"),
  busy: (_, english) => t(english, "服务器正忙于其他审计查询，请稍后重试。"),
  exports_busy: (_, english) => t(english, "已有其他导出在进行，请等其结束后重试。"),
  too_slow: (_, english) => t(english, "查询耗时过长，请缩小日期或人员范围。"),
  im_down: (_, english) => t(english, "IM 服务无响应，暂时无法确定超级群的成员。"),
  archive_down: () => t("The archive's database does not answer. Tell whoever runs it.", "归档数据库无响应，请联系管理员。"),
};
