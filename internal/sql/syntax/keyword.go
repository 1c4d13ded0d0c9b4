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

// unsupported names the feature that a word, in upper case, begins where a clause or an operator could stand.
// It returns "" for any other word. These words are names everywhere else, but never an alias without AS.
func unsupported(word string) string {
	switch word {
	case "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "OUTER", "CROSS", "NATURAL", "ASOF", "SEMI", "ANTI", "LATERAL":
		return "joins are"
	case "OVER", "WINDOW", "QUALIFY":
		return "window functions (" + word + ") are"
	case "UNION", "INTERSECT", "EXCEPT", "MINUS", "FETCH", "INTO", "FOR", "WITH", "WITHIN", "TABLESAMPLE", "PIVOT",
		"UNPIVOT", "COLLATE", "ISNULL", "NOTNULL", "SIMILAR", "REGEXP", "RLIKE", "EXCLUDE":
		return word + " is"
	default:
		return ""
	}
}

// startsOtherStatement tells whether a word, in upper case, begins a statement other than SELECT.
func startsOtherStatement(word string) bool {
	switch word {
	case "ALTER", "ANALYZE", "BEGIN", "CALL", "COMMIT", "COPY", "CREATE", "DELETE", "DESC", "DESCRIBE", "DROP", "EXPLAIN",
		"GRANT", "INSERT", "MERGE", "REVOKE", "ROLLBACK", "SET", "SHOW", "TRUNCATE", "UPDATE", "USE", "VALUES", "WITH":
		return true
	default:
		return false
	}
}
