package cell

// longestWord is the length of the longest word in this file.
const longestWord = len("#value!")

// lower returns a short text in lower case, in buf, and a longer one as it is.
func lower(buf *[longestWord]byte, text []byte) []byte {
	if len(text) > len(buf) {
		return text
	}
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		buf[i] = c
	}
	return buf[:len(text)]
}

// isNullWord tells whether text is one of the ways in which people and programs write "no value".
func isNullWord(text []byte) bool {
	switch string(lower(new([longestWord]byte), text)) {
	case "", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", `\n`, "-", "--", "–", "—", ".", "?",
		"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!":
		return true
	default:
		return false
	}
}

// parseBoolean reads a boolean. It is certain if the word could hardly mean anything else.
func parseBoolean(text []byte) (value int64, certain, ok bool) {
	switch string(lower(new([longestWord]byte), text)) {
	case "true":
		return 1, true, true
	case "false":
		return 0, true, true
	case "t", "yes", "y", "1":
		return 1, false, true
	case "f", "no", "n", "0":
		return 0, false, true
	default:
		return 0, false, false
	}
}
