package engine

import "time"

const LibraryEntry = libraryEntry

// CheckingEvery changes how often new parts are read back.
func (o Options) CheckingEvery(interval time.Duration) Options {
	o.checkInterval = interval
	return o
}
