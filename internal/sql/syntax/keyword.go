package syntax

// reserved tells whether a word, in upper case, is a name only in double quotes.
func reserved(word string) bool {
	switch word {
	case "ALL", "AND", "AS", "BETWEEN", "CASE", "CURRENT_DATE", "CURRENT_TIMESTAMP", "DISTINCT", "ELSE", "FALSE",
		"FROM", "GROUP", "HAVING", "ILIKE", "IN", "IS", "JOIN", "LIKE", "LIMIT", "NOT", "NULL", "OR", "ORDER",
		"SELECT", "THEN", "TRUE", "UNION", "WHEN", "WHERE":
		return true
	default:
		return false
	}
}
