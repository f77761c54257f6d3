// The server words its troubles in English. These are the same in Chinese, by their codes.
import { bytes, number, span } from "../shell/language.js";
import { minute } from "./words.js";

/** @typedef {(values: Record<string, string>, stage: string) => [what: string, remedy: string]} Wording */

const resumes = "排除原因后会自动继续。";
const moreSpace = "请清理或扩容磁盘、缩短保留期限，或设置 `cold_url` 启用冷存储。";
const count = (/** @type {string} */ value) => number(Number(value));
const sent = (/** @type {Record<string, string>} */ { from, to }) => (from ? `（发送于 ${minute(from)} 至 ${minute(to)}）` : "");

/** @type {Record<string, Wording>} */
export const troublesInChinese = {
  server_down: (_, stage) => [`${stage}无响应。`, "请启动该服务，或运行 `wfarchive doctor` 检查其地址。"],
  stage_retrying: (_, stage) => [`${stage}正在等待某个服务，并不断重试。`, "服务恢复后会自动继续；若持续如此，请在其主机上运行 `wfarchive doctor`。"],
  stage_stopped: (_, stage) => [`${stage}已停止。`, "请重新启动。"],
  no_sink: () => ["有记录在等待，但入库进程从未运行过。", "请启动 `wfarchive sink`。"],
  lagging: (v, stage) => [`归档已落后源库 ${span(Number(v.lagMs))}。`, `请确认${stage}进程正在运行；若在运行，则它正在追赶。`],
  log_headroom: (v, stage) => [
    `再过 ${span(Number(v.headroomMs))}，${v.log === "stream" ? "消息流" : "源库日志"}就可能丢弃尚未读取的变更。`,
    `请尽快恢复${stage}，或延长日志保留时间（目前为 ${span(Number(v.retentionMs))}）。`,
  ],
  disk_low: (v) => [`归档磁盘仅剩 ${bytes(Number(v.freeBytes))}，${v.daysLeft ? `约 ${v.daysLeft} 天后` : ""}降至预留的 ${bytes(Number(v.reserveBytes))} 时将停止归档。`, moreSpace],
  disk_full: () => ["归档磁盘只剩预留空间，归档已暂停。", moreSpace + resumes],
  damaged_parts: () => [
    "ClickHouse 隔离了损坏的数据块，部分数据可能缺失。",
    "已设置 `backup_url` 时会自动从备份修复。否则，若源库仍有这些消息，请校验并修复，再运行 `wfarchive damage accept --yes`；若没有，请从备份恢复。",
  ],
  dead_letters: (v) => [`有 ${count(v.count)} 条记录无法入库。`, "请查看死信，然后重试或丢弃。"],
  verify_differences: (v) => [`校验发现${v.count ? ` ${count(v.count)} 行` : ""}数据缺失或不一致${sent(v)}。`, "请校验并修复，从源库补回这些数据。"],
  rows_lost: (v) => [
    `校验曾发现的差异中，至多 ${count(v.count)} 行${sent(v)}已不在源库中。`,
    "请用源库的备份恢复这些数据后再校验并修复，或运行 `wfarchive verify --accept-loss` 放弃它们。",
  ],
  suspected_purge: (v) => [`自 ${minute(v.since)} 起源库删除了 ${count(v.rows)} 行数据，疑似批量清理，目前已对用户隐藏。`, "请确认这是不是一次清理。"],
  decisions_not_copied: (v) => [`本归档是副本，有 ${count(v.count)} 项决定未写入消息流，重建时会丢失。`, "若它现在是正式归档，请运行 `wfarchive promote`。"],
  import_missing: (v) => [`导入 ${v.id} 在本归档中尚未完成，缺少旧归档服务的数据。`, "若导入并未在运行，请重新运行 `wfarchive import archive`，或恢复导入之后的备份。"],
  files_waiting: (v) => [`媒体存储无响应，${count(v.count)} 个文件等待复制。`, "请检查媒体存储，以及入库主机到它的网络。" + resumes],
  files_refused: (v) => [`媒体存储拒绝了 ${count(v.count)} 个文件的下载。`, "请检查 `media_from` 及媒体存储的访问权限。"],
  seals_differ: (v) => [`归档${v.count ? `有 ${count(v.count)} 处` : ""}与封存记录不符：数据缺失、被改动或被添加。`, "请核查并修复，从备份或消息流找回已封存的数据。"],
  seal_key: () => ["归档是用另一把密钥封存的，本进程没有这把密钥。", "请为入库、查询节点和命令行设置相同的 `seal_key`。"],
  backup_overdue: (v) => [v.last ? `最近一次完好的备份是在 ${minute(v.last)}，已超过 36 小时。` : "还没有任何完好的备份。", "请立即备份；若失败，会显示原因。"],
  backup_lacks_files: (v) => [
    `有 ${count(v.count)} 个文件在归档中丢失或损坏，且任何备份中都没有。`, "请删除其残留，运行 `wfarchive files adopt` 重新获取，然后再备份。",
  ],
  job_failing: (v) => [`后台任务 ${v.job} 运行失败，${jobHarms[v.job] ?? "其工作尚未完成"}。`, "请排除下述原因。归档不受影响，任务会自动重试。"],
  check_failed: () => ["ClickHouse 有响应，但有一项健康检查无法完成。", "请运行 `wfarchive doctor`，它会指出缺少的权限。"],
  source_setup: () => ["源库的配置、权限或表结构不满足完整复制的要求。", "请运行 `wfarchive doctor` 并按提示修改。" + resumes],
  source_gap: () => ["源库日志中已没有下一条变更，采集无法继续。", "请对全部日期校验并修复，采集随后会继续。"],
  unreadable_write: () => ["源库日志中有一次写入无法解析为数据行。", "请先排除下述原因，再对全部日期校验并修复。"],
  other_site: () => ["源库、消息流和归档不属于同一个站点。", "请检查三者的地址；若站点确已迁移，请运行 `wfarchive source accept`。"],
  stream_setup: () => ["消息流的主题配置或中转目录的权限有误。", "请运行 `wfarchive doctor` 并按提示修改。" + resumes],
  stream_gap: () => ["消息流丢失了记录，或在读取之前就将其丢弃。", "请对全部日期校验并修复，归档随后会继续。"],
  record_too_large: () => ["有一条消息过大，消息流不接受。", "请调大主题的 `max.message.bytes`。" + resumes],
  relay_file_missing: () => ["有一个中转文件尚未送达，或送达时已损坏。", "请在发送端用 `wfarchive relay resend` 重新发送。" + resumes],
  relay_conflict: () => ["接收目录中有其他消息流的文件，或有相互矛盾的文件。", "请按下述原因处理这些文件；若发送端确已重建，请运行 `wfarchive relay accept`。"],
  clickhouse_setup: () => ["ClickHouse 的权限、磁盘或集群配置不符合归档的要求。", "请运行 `wfarchive doctor` 并按提示修改。" + resumes],
  backup_place: () => ["备份位置已满、为空、属于其他归档，或 ClickHouse 无法访问。", "请检查 `backup_url`。仅备份暂停，归档不受影响。"],
  restore_unfinished: () => ["对本归档的恢复尚未完成。", "请再次运行 `wfarchive restore`。"],
  files_store: () => ["文件存储已满、缺少本归档的文件，或属于其他归档。", "请检查 `media_url`。仅文件处理暂停，消息归档不受影响。"],
  damaged_state: () => ["检查点或消息流中的某项决定无法读取。", "请按下述原因处理，或运行 `wfarchive doctor`。"],
  upgrade_needed: () => ["有记录、决定或表是由更新的版本写入的。", "请升级本节点的 wfarchive。"],
  halted: (_, stage) => [`${stage}已中止，以免丢失或误读数据。`, "请按下述原因处理。" + resumes],
};

/** @type {Record<string, string>} */
const jobHarms = {
  back_up: "备份未能生成或轮换",
  check_files_store: "查询节点无法提供文件",
  check_seals: "归档未能与封存记录核对",
  check_watch_words: "消息不会被标记",
  copy_new_files: "新文件未被复制",
  copy_old_files: "历史文件未被复制",
  copy_to_backups: "恢复时会缺少最新的决定和审计记录",
  count_files: "文件数量未更新",
  count_messages: "归档的大小和增长未更新",
  file_bodies: "部分消息读取较慢",
  find_clears: "已清空会话中被清理的部分仍然可见",
  find_files: "新消息的文件未被复制",
  join_old_rows: "远早于消息到达的数据行未显示",
  join_rows: "与消息分开到达的数据行和删除未生效",
  join_urgent_deletes: "用户的删除要排在批量清理之后",
  mend_damage: "损坏数据块中的数据仍然缺失",
  purge_source: "源库持续增长",
  read_directory: "新的名称和成员关系未归档",
  reload_watch_words: "文件中的关注词未生效",
  remove_files: "已移除消息的文件已隐藏，但尚未删除",
  remove_messages: "已移除的消息已隐藏，但尚未从磁盘删除",
  review_detached_parts: "被隔离的数据块仍占用磁盘",
  seal: "新数据未被封存",
  watch_deletes: "导致消息隐藏的清理可能不被发现",
  watch_disk: "无法估计磁盘的可用天数",
  watch_webhook: "标记消息的通知尚未发出",
  watch_words: "新消息尚未标记",
};
