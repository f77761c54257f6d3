package wildfire

// The codes with which Wildfire ends something in its directory, and keeps the row.
const (
	// RemovedMember is a t_group_member._type.
	RemovedMember = 4
	// DestroyedChannelBit is in t_channel._status.
	DestroyedChannelBit = 64
	// DestroyedChatroom is a t_chatroom._state.
	DestroyedChatroom = 2
)
