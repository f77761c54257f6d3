package wording

// What a selection of people cannot know.
var (
	Unknown = Phrase{
		"The archive knows no name or id {1}: check the spelling.",
		"归档中没有名称或 ID 为 {1} 的记录，请检查拼写。",
	}
	SeveralHolders = Phrase{
		"The id {1} has belonged to several people, and all are included: {2}. For one of them, give what is in the brackets.",
		"ID {1} 先后属于多人，结果包含他们所有人：{2}。如只查其中一人，请使用括号中的内容。",
	}
	LaterNames = Phrase{
		"Some messages are older than the first name that the archive knows for their sender. The name, or even the id's holder, may have been another then.",
		"部分消息早于归档中该发送者最早的姓名记录。当时的姓名，甚至该 ID 的使用者，可能有所不同。",
	}
	MembersInferred = Phrase{
		"The directory lacks the members of some super groups. There, notices and messages tell who was one, and someone who left no trace is missed.",
		"通讯录中缺少部分超级群的成员记录。这些群的成员依据群通知和发言推断，未留下任何记录的成员会被遗漏。",
	}
)
