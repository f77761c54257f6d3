package wording

// Punctuation.
var (
	listSeparator = Phrase{", ", "、"}
	Comma         = Phrase{", ", "，"}
	Colon         = Phrase{": ", "："}
	And           = Phrase{" and ", "、"}
)

// Kinds names each kind of content.
var Kinds = map[string]Phrase{
	"text":         {"Text", "文字"},
	"voice":        {"Voice", "语音"},
	"image":        {"Picture", "图片"},
	"location":     {"Place", "位置"},
	"file":         {"File", "文件"},
	"video":        {"Video", "视频"},
	"sticker":      {"Sticker", "表情"},
	"link":         {"Link", "链接"},
	"card":         {"Card", "名片"},
	"forward":      {"Forwarded messages", "合并转发"},
	"notification": {"Notification", "通知"},
	"articles":     {"Articles", "图文"},
	"signup":       {"Sign-up list", "接龙"},
	"poll":         {"Poll", "投票"},
	"poll_result":  {"Poll result", "投票结果"},
	"minutes":      {"Meeting minutes", "会议纪要"},
	"recall":       {"Recall", "撤回"},
	"deletion":     {"Deletion", "删除"},
	"tip":          {"Tip", "提示"},
	"notice":       {"Notice", "系统通知"},
	"call":         {"Call", "通话"},
	"meeting":      {"Meeting invitation", "会议邀请"},
	"signal":       {"Signal", "信令"},
	"unknown":      {"Unknown type", "未知类型"},
}

// Cards names a card by what it introduces. {1} is the id.
var Cards = map[string]Phrase{
	"user":     {"Card of user {1}", "个人名片 {1}"},
	"group":    {"Card of group {1}", "群名片 {1}"},
	"chatroom": {"Card of chatroom {1}", "聊天室名片 {1}"},
	"channel":  {"Card of channel {1}", "频道名片 {1}"},
	"":         {"Card of {1}", "名片 {1}"},
}

// The details of content.
var (
	Someone        = Phrase{"someone", "某人"}
	Damaged        = Phrase{"damaged", "内容已损坏"}
	UnknownType    = Phrase{"Unknown type {1}", "未知类型 {1}"}
	Recalls        = Phrase{"{1} recalled this message", "{1} 撤回了这条消息"}
	RecallsAnother = Phrase{"{1} recalled message {2}", "{1} 撤回了消息 {2}"}
	Deletes        = Phrase{"{1} deleted this message", "{1} 删除了这条消息"}
	DeletesAnother = Phrase{"{1} deleted message {2}", "{1} 删除了消息 {2}"}
	VoiceCall      = Phrase{"Voice call to {1}", "与 {1} 的语音通话"}
	VideoCall      = Phrase{"Video call to {1}", "与 {1} 的视频通话"}
	HostedBy       = Phrase{"hosted by {1}", "主持人 {1}"}
	RestInFile     = Phrase{"of which the file has all", "完整内容在文件中"}
	Coordinates    = Phrase{"latitude {1}, longitude {2}", "纬度 {1}，经度 {2}"}
	Bytes          = Phrase{"{1} bytes", "{1} 字节"}
	Seconds        = Phrase{"{1} s", "{1} 秒"}
	Minutes        = Phrase{"{1} min {2} s", "{1} 分 {2} 秒"}
)

// Events says what each notice and signal reports. {1} acted on {2}.
var Events = map[string]Phrase{
	"greeting":             {"The messages above came with the friend request", "以上是打招呼的内容"},
	"friend_added":         {"They are now friends", "双方已成为好友"},
	"group_created":        {"{1} created the group", "{1} 创建了群组"},
	"members_added":        {"{1} added {2}", "{1} 将 {2} 加入了群组"},
	"members_removed":      {"{1} removed {2}", "{1} 将 {2} 移出了群组"},
	"member_left":          {"{1} left the group", "{1} 退出了群组"},
	"group_dismissed":      {"{1} dismissed the group", "{1} 解散了群组"},
	"owner_changed":        {"{1} made {2} the owner", "{1} 将群主转让给了 {2}"},
	"group_renamed":        {"{1} renamed the group", "{1} 修改了群名称"},
	"alias_changed":        {"{1} changed the alias of {2}", "{1} 修改了 {2} 的群昵称"},
	"portrait_changed":     {"{1} changed the group's portrait", "{1} 修改了群头像"},
	"all_muted":            {"{1} muted everyone", "{1} 开启了全员禁言"},
	"all_unmuted":          {"{1} let everyone speak", "{1} 关闭了全员禁言"},
	"joining_opened":       {"{1} let anyone join", "{1} 允许任何人加群"},
	"joining_by_members":   {"{1} let people join only when a member adds them", "{1} 仅允许群成员邀请加群"},
	"joining_by_managers":  {"{1} let people join only when a manager adds them", "{1} 仅允许管理员邀请加群"},
	"joining_changed":      {"{1} changed the way of joining", "{1} 修改了加群方式"},
	"private_chat_closed":  {"{1} forbade private chats between members", "{1} 禁止了群成员私聊"},
	"private_chat_opened":  {"{1} allowed private chats between members", "{1} 允许了群成员私聊"},
	"searchable_changed":   {"{1} changed whether the group can be found", "{1} 修改了群组是否可被搜索"},
	"managers_added":       {"{1} made {2} a manager", "{1} 将 {2} 设为管理员"},
	"managers_removed":     {"{1} removed {2} as a manager", "{1} 取消了 {2} 的管理员身份"},
	"members_muted":        {"{1} muted {2}", "{1} 禁言了 {2}"},
	"members_unmuted":      {"{1} unmuted {2}", "{1} 解除了 {2} 的禁言"},
	"members_allowed":      {"{1} let {2} speak while all are muted", "{1} 允许 {2} 在全员禁言时发言"},
	"members_disallowed":   {"{1} stopped letting {2} speak while all are muted", "{1} 不再允许 {2} 在全员禁言时发言"},
	"group_extra_changed":  {"{1} changed the group's extra data", "{1} 修改了群组的附加信息"},
	"member_extra_changed": {"{1} changed the extra data of {2}", "{1} 修改了 {2} 的附加信息"},
	"marked_unread":        {"Marked as unread", "标为未读"},
	"call_answered":        {"Call answered", "已接听"},
	"call_ended":           {"Call ended", "通话结束"},
	"call_signal":          {"Call signal", "通话信令"},
	"call_changed":         {"Call changed", "通话方式已改变"},
	"call_invited":         {"{1} invited {2} to the call", "{1} 邀请 {2} 加入通话"},
}

// Conversations names each kind of conversation. {1} is its id, or a chat's users.
var Conversations = map[string]Phrase{
	"chat":     {"chat {1}", "单聊 {1}"},
	"group":    {"group {1}", "群组 {1}"},
	"chatroom": {"chatroom {1}", "聊天室 {1}"},
	"channel":  {"channel {1}", "频道 {1}"},
	"":         {"conversation {1}", "会话 {1}"},
}

// Where a message is, and what sets it apart.
var (
	Multicast           = Phrase{"multicast by {1}", "{1} 的群发"}
	UnknownConversation = Phrase{"unknown conversation", "未知会话"}
	OnLine              = Phrase{"{1}, line {2}", "{1}，线路 {2}"}
	From                = Phrase{"from {1}", "来自 {1}"}
	Edited              = Phrase{"edited", "已编辑"}
	Recalled            = Phrase{"recalled", "已撤回"}
	RecalledBy          = Phrase{"recalled by {1}", "已被 {1} 撤回"}
	DeletedBy           = Phrase{"deleted by {1}", "已被 {1} 删除"}
	Hidden              = Phrase{"hidden", "已删除"}
	Expired             = Phrase{"expired", "已过期"}
	HiddenFor           = Phrase{"hidden for {1}", "{1} 已删除"}
	DirectedTo          = Phrase{"directed to {1}", "定向发给 {1}"}
	DirectedInVain      = Phrase{"directed to {1}, who is not in this chat and did not get it", "定向发给 {1}，但其不在该单聊中，未收到"}
	SentTo              = Phrase{"sent to {1}", "发给 {1}"}
	AndMore             = Phrase{"{1} and {2} more", "{1} 及另外 {2} 人"}
	FlaggedFor          = Phrase{"flagged for {1}", "命中关注词 {1}"}
	Filtered            = Phrase{"caught by the word filter", "命中敏感词"}
	Stopped             = Phrase{"stopped by the word filter", "被敏感词过滤拦截"}
	Earlier             = Phrase{"earlier", "较早版本"}
	BeforeFilter        = Phrase{"as sent, before the word filter", "敏感词过滤前的原文"}
	EditedAt            = Phrase{"edited at {1}", "编辑于 {1}"}
	WithdrawnAt         = Phrase{"withdrawn at {1}", "撤回于 {1}"}
	Current             = Phrase{"current", "当前版本"}
	VersionsOmitted     = Phrase{"earlier versions not shown: {1}; `wfarchive export` writes them all", "另有 {1} 个较早版本未显示，`wfarchive export` 会全部导出"}
	Bodiless            = Phrase{
		"Some messages were delivered but have no content in the archive, as when they were too large for Wildfire to store. {1} lists them under bodiless.",
		"有些消息已投递，但归档中没有其内容（例如消息过大，野火未能保存）。{1} 的 bodiless 中列出了这些消息。",
	}
)

// The files of an export.
var (
	FileNotKept  = Phrase{"the archive does not have this file", "归档中没有此文件"}
	FilesNotKept = Phrase{"Files that these messages name and the archive does not have: {1}.", "这些消息引用的文件中，有 {1} 个不在归档中。"}
)
