package table

import (
	"fmt"
	"slices"

	"weir/internal/spec"
	"weir/internal/table/segment"
)

// A schema is a table's columns, with the ids that segments know them by.
type schema struct {
	Columns []column `json:"columns"`
	// Time is the exact name of the time column, if there is one.
	Time       string `json:"time,omitempty"`
	NextColumn uint32 `json:"nextColumn"`
	// Drops counts the changes that dropped a column. A segment written before the last is due to be rewritten.
	Drops uint32 `json:"drops,omitempty"`
}

type column struct {
	segment.Column
	Name string `json:"name"`
}

func (c column) declared() spec.Column { return spec.Column{Name: c.Name, Type: c.Type} }

func (s schema) declared() spec.Columns {
	columns := make(spec.Columns, len(s.Columns))
	for i, c := range s.Columns {
		columns[i] = c.declared()
	}
	return columns
}

func (s schema) stored() []segment.Column {
	columns := make([]segment.Column, len(s.Columns))
	for i, c := range s.Columns {
		columns[i] = c.Column
	}
	return columns
}

// timeColumn returns the index of the time column, or -1.
func (s schema) timeColumn() int {
	return slices.IndexFunc(s.Columns, func(c column) bool { return s.Time != "" && c.Name == s.Time })
}

func (s schema) validate() error {
	for _, c := range s.Columns {
		if c.Type == spec.Null || c.ID >= s.NextColumn {
			return fmt.Errorf("column %q has no type or a wrong id", c.Name)
		}
	}
	return nil
}

func (s schema) is(columns spec.Columns, time string) bool {
	return s.Time == time && slices.Equal(s.declared(), columns)
}

// evolve returns the schema with these columns. One keeps its id, and so its values, if its name and type stay.
func (s schema) evolve(columns spec.Columns, time string) schema {
	ids := make(map[spec.Column]uint32, len(s.Columns))
	for _, c := range s.Columns {
		ids[c.declared()] = c.ID
	}
	next := schema{Time: time, NextColumn: s.NextColumn, Drops: s.Drops}
	for _, c := range columns {
		id, kept := ids[c]
		if !kept {
			id = next.NextColumn
			next.NextColumn++
		}
		delete(ids, c)
		next.Columns = append(next.Columns, column{Column: segment.Column{ID: id, Type: c.Type}, Name: c.Name})
	}
	if len(ids) > 0 {
		next.Drops++
	}
	return next
}
