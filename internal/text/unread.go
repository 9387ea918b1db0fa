package text

// These open the reasons why evidence is unread, so that a report can say each once.
const (
	NotInInput = "the input holds no "
	NoRight    = "you lack the right to "
)
