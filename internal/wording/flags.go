package wording

// Unwatched keeps an empty list of flags from passing for a clean record.
var Unwatched = Phrase{
	"No word is being watched. Give the sink a file of words in WFARCHIVE_WATCH_WORDS.",
	"尚未设置关注词。请通过 WFARCHIVE_WATCH_WORDS 为入库进程指定词表文件。",
}

// Review heads, on a cover, which of Reviews was asked for.
var Review = Phrase{"Review", "复核状态"}

// Reviews names the states of a flagged message.
var Reviews = map[string]Phrase{
	"reviewed":   {"only those marked as reviewed", "仅已复核的消息"},
	"unreviewed": {"only those not yet reviewed", "仅待复核的消息"},
}
