package wording

// The cover of a transcript.
var (
	Transcript     = Phrase{"Transcript of chat messages", "聊天记录"}
	TranscriptPart = Phrase{"Transcript of chat messages, part {1}", "聊天记录（第 {1} 部分）"}
	// LanguageTag is what a browser chooses its fonts by.
	LanguageTag = Phrase{"en", "zh-CN"}

	Person       = Phrase{"Person", "人员"}
	Everyone     = Phrase{"Everyone", "所有人"}
	Sender       = Phrase{"Sender", "发送者"}
	Conversation = Phrase{"Conversation", "会话"}
	Query        = Phrase{"Search", "检索条件"}
	Words        = Phrase{"Exact phrase", "完整短语"}
	KindsAsked   = Phrase{"Kinds", "消息类型"}
	WatchWords   = Phrase{"Watch words", "关注词"}
	OnlyFlagged  = Phrase{"Only messages that hold one", "仅含命中关注词的消息"}
	Period       = Phrase{"Period", "时间范围"}
	AllDates     = Phrase{"All dates", "不限"}
	Since        = Phrase{"From {1}", "自 {1} 起"}
	Before       = Phrase{"Up to, and not including, {1}", "至 {1} 止（不含）"}
	Context      = Phrase{"Context", "上下文"}
	ContextAsked = Phrase{"Up to {1} on each side of a selected message, within the period", "所选消息前后各至多 {1} 条，不超出时间范围"}
	Files        = Phrase{"Files", "附件"}
	FilesBeside  = Phrase{"In the folder “{1}” beside this transcript, each named by its SHA-256", "位于本记录旁的“{1}”文件夹，以 SHA-256 命名"}
	FilesLeftOut = Phrase{"Left out on request", "按要求未导出"}
	TimeZone     = Phrase{"Time zone", "时区"}
	ExportedBy   = Phrase{"Exported by", "导出人"}
	ExportedAt   = Phrase{"Exported at", "导出时间"}
	ArchiveID    = Phrase{"Archive", "归档编号"}

	HowToCheck = Phrase{"How to check it", "如何核验"}
	Signed     = Phrase{
		"{1} has the SHA-256 of every file in this export, and the archive has signed it. To prove that nothing was changed, added or taken out, run this on the export's folder or zip. It needs no server.",
		"{1} 记录了本次导出中每个文件的 SHA-256，并由归档系统签名。对导出的文件夹或压缩包运行以下命令，即可证明其未被修改、增删。核验无需连接服务器。",
	}
	CheckCommand = Phrase{"wfarchive check-export FOLDER --public-key KEY", "wfarchive check-export 文件夹 --public-key 公钥"}
	WhichKey     = Phrase{
		"Get the key from the archive's operator, since a forgery would print its own here. It should be:",
		"请向归档系统的管理员索取公钥，因为伪造的记录也会印上自己的公钥。公钥应为：",
	}
	Unsigned = Phrase{
		"This export is not signed, since the archive has no seal key. {1} has the SHA-256 of every file, which shows damage but not forgery.",
		"归档系统未设置签名密钥，因此本次导出没有签名。{1} 记录了每个文件的 SHA-256，可发现损坏，但不能防止伪造。",
	}

	HowToRead = Phrase{"How to read it", "阅读说明"}
	Reading   = []Phrase{
		{"Messages are grouped by conversation, oldest first. Each has its number in the archive.", "消息按会话分组，由早到晚排列，每条均注明其消息编号。"},
		{"Only the messages described above are included. Others may have been sent between two that follow each other here.", "本记录仅包含符合上述条件的消息，相邻两条之间可能还有其他消息。"},
		{"Names are those of the time, or else the earliest that the archive knows. The id follows in brackets.", "姓名为消息发送时的姓名；若无记录，则为归档中最早的姓名。括号内为 ID。"},
		{"Edited, recalled and deleted messages are included, with every version that the archive has.", "已编辑、撤回和删除的消息均包含在内，并列出归档中的全部版本。"},
		{"Names and times inside a quote or a forward are what its sender claims.", "引用和合并转发中的姓名与时间由发送者提供，未经核实。"},
		{"The last page gives the count of messages and any notes, or says where the transcript goes on.", "末页注明消息总数及备注，或指明后续内容所在的文件。"},
	}
)

// Directions says which of a person's messages were asked for. {1} is the person.
var Directions = map[string]Phrase{
	"":         {"{1}: sent and received", "{1}：发送和接收的消息"},
	"sent":     {"{1}: sent only", "{1}：仅发送的消息"},
	"received": {"{1}: received only", "{1}：仅接收的消息"},
}

// The body and the end of a transcript.
var (
	AsContext   = Phrase{"context", "上下文"}
	Alias       = Phrase{"alias {1}", "群昵称 {1}"}
	Number      = Phrase{"No. {1}", "编号 {1}"}
	Preview     = Phrase{"the message's own preview", "消息自带的缩略图"}
	GoesOn      = Phrase{"The transcript goes on in {1}.", "后续内容见 {1}。"}
	TheEnd      = Phrase{"End of the transcript", "记录结束"}
	Messages    = Phrase{"Messages", "消息总数"}
	WithContext = Phrase{"{1}, with {2} of them as context", "{1}（其中上下文 {2} 条）"}
	Notes       = Phrase{"Notes", "备注"}
)
