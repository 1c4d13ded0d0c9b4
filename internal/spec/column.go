package spec

// Type is the SQL type of a column. The values are stored in files and must not change.
type Type uint8

// The column types. Null is the type of a bare NULL and of no column.
const (
	Null      Type = iota
	Boolean        // false or true
	Int            // 32-bit integer
	Long           // 64-bit integer
	Float          // 32-bit floating point
	Double         // 64-bit floating point
	Timestamp      // microseconds since 1970, in UTC
	String         // UTF-8 text
)

var typeNames = [...]string{"NULL", "BOOLEAN", "INT", "LONG", "FLOAT", "DOUBLE", "TIMESTAMP", "STRING"}

func (t Type) String() string { return typeNames[t] }

// Column is a named, typed column.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Columns keeps the order in which a manifest's map lists them.
type Columns []Column
