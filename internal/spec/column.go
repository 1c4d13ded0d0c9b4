package spec

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"weir/internal/fault"
)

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

// TypeNames lists the types that a column can have.
func TypeNames() []string { return slices.Clone(typeNames[Boolean:]) }

// ParseType reads the name of a column's type, in any case, or one of SQL's other names for it.
func ParseType(name string) (Type, bool) {
	switch strings.ToUpper(name) {
	case "BOOLEAN", "BOOL":
		return Boolean, true
	case "INT", "INTEGER":
		return Int, true
	case "LONG", "BIGINT":
		return Long, true
	case "FLOAT", "REAL":
		return Float, true
	case "DOUBLE", "DOUBLE PRECISION":
		return Double, true
	case "TIMESTAMP", "DATETIME":
		return Timestamp, true
	case "STRING", "VARCHAR", "TEXT":
		return String, true
	}
	return Null, false
}

func (t Type) String() string { return typeNames[t] }

// MarshalText writes the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what ParseType does, and NULL, which a query's result can have.
func (t *Type) UnmarshalText(text []byte) error {
	parsed, ok := ParseType(string(text))
	if !ok && string(text) != Null.String() {
		return unknownType(string(text))
	}
	*t = parsed
	return nil
}

func unknownType(name string) error {
	return fault.Invalid.Errorf("%.40q is not one of the column types (%s)%s",
		name, strings.Join(TypeNames(), ", "), fault.Suggest(name, TypeNames()))
}

// Column is a named, typed column.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// Columns keeps the order in which a manifest's map lists them. Its JSON is that map: {"origin": "STRING"}.
type Columns []Column

// Index finds a column by its exact name, or else ignoring case. It returns -1 if there is none.
func (c Columns) Index(name string) int {
	if i := slices.IndexFunc(c, func(column Column) bool { return column.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(c, func(column Column) bool { return strings.EqualFold(column.Name, name) })
}

// Names lists the columns' names in order.
func (c Columns) Names() []string {
	names := make([]string, len(c))
	for i, column := range c {
		names[i] = column.Name
	}
	return names
}

// MarshalJSON writes an object whose keys are in the columns' order.
func (c Columns) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, column := range c {
		name, err := json.Marshal(column.Name)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(out, name...), `:"`+column.Type.String()+`"`...)
	}
	return append(out, '}'), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (c *Columns) UnmarshalJSON(data []byte) error {
	*c = nil
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, err := decoder.Token(); err != nil || open == nil {
		return err
	} else if open != json.Delim('{') {
		return fault.Invalid.Errorf("columns must be an object of names and types")
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string)
		column := Column{Name: name}
		if err := decoder.Decode(&column.Type); err != nil {
			return err
		}
		*c = append(*c, column)
	}
	return nil
}
