package format

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/internal/fault"
	"weir/internal/format/cell"
	"weir/internal/spec"
)

// profiler is a parser that yields nothing and learns what is in each field.
type profiler interface {
	parser
	fields() []*field
}

// field is a column of a file, or a key of its objects, as one profiler saw it.
type field struct {
	cell.Profile
	name  string
	chunk int  // the index of the chunk where it first appeared
	apart bool // it shared a record with a name that is like its own, so the two are not one column
}

// survey is what the whole of one file holds.
type survey struct {
	name      string
	fields    []*field // in order of appearance; a name may repeat
	given     cell.Spelling
	separator byte
}

func surveyFile(ctx context.Context, in Input, s settings) (*survey, error) {
	f, err := openFile(in, s)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var profilers []profiler
	err = f.parse(ctx, func() parser {
		profilers = append(profilers, f.layout.newProfiler())
		return profilers[len(profilers)-1]
	}, nil)
	if err != nil {
		return nil, err
	}
	found := &survey{name: in.Name, given: f.given, separator: f.separator}
	for _, p := range profilers {
		found.fields = append(found.fields, p.fields()...)
	}
	slices.SortStableFunc(found.fields, func(a, b *field) int { return cmp.Compare(a.chunk, b.chunk) })
	return found, nil
}

// profiles returns what the file holds for each of the columns.
func (s *survey) profiles(columns spec.Columns) []cell.Profile {
	profiles := make([]cell.Profile, len(columns))
	for _, f := range s.fields {
		if i := columnFor(columns, f.name); i >= 0 {
			profiles[i].Merge(&f.Profile)
		}
	}
	return profiles
}

// settle finds how the file spells the numbers and dates that go in the given columns.
func (s *survey) settle(columns spec.Columns) (cell.Spelling, error) {
	var evidence cell.Evidence
	for i, profile := range s.profiles(columns) {
		evidence.Add(columns[i], &profile)
	}
	spelling, err := evidence.Settle(s.given, s.separator)
	if doubt, ok := errors.AsType[*cell.Doubt](err); ok {
		err = lineError(s.name, doubt.Line, "%w", doubt)
	}
	return spelling, err
}

// Infer returns the columns that hold every value of every input without loss, in order of appearance.
// It refuses inputs with no value at all.
func Infer(ctx context.Context, inputs []Input, opts Options) (spec.Columns, error) {
	s, err := opts.parse()
	if err != nil {
		return nil, err
	}
	surveys := make([]*survey, len(inputs))
	for i, in := range inputs {
		if surveys[i], err = surveyFile(ctx, in, s); err != nil {
			return nil, err
		}
	}
	columns, err := infer(surveys)
	if err == nil && !slices.ContainsFunc(surveys, (*survey).hasValues) {
		return nil, fault.Invalid.Errorf("there are no values in %s to tell the columns' types from; "+
			"load a file that has rows, or declare the table first", fileNames(surveys, " or "))
	}
	return columns, err
}

func (s *survey) hasValues() bool {
	return slices.ContainsFunc(s.fields, func(f *field) bool { return !f.Empty() })
}

func fileNames(surveys []*survey, conjunction string) string {
	names := make([]string, len(surveys))
	for i, s := range surveys {
		names[i] = s.name
	}
	return strings.Join(names, conjunction)
}

func infer(surveys []*survey) (spec.Columns, error) {
	columns := nameColumns(surveys)
	switch {
	case len(columns) == 0:
		return nil, fault.Invalid.Errorf("there are no columns in %s; it needs a CSV header or a JSON object with a key", fileNames(surveys, " or "))
	case len(columns) > MaxColumns:
		return nil, fault.Invalid.Errorf("there are %d columns in %s, and the limit is %d", len(columns), fileNames(surveys, " and "), MaxColumns)
	}
	findKinds(columns, surveys)
	if err := refineNumbers(columns, surveys); err != nil {
		return nil, err
	}
	return columns, nil
}

// nameColumns makes one column, of no type yet, of all the fields whose names are alike, unless two of
// them share a record.
func nameColumns(surveys []*survey) (columns spec.Columns) {
	var fields []*field
	for _, s := range surveys {
		fields = append(fields, s.fields...)
	}
	apart, named := map[string]bool{}, map[string]bool{}
	for _, f := range fields {
		apart[foldName(f.name)] = apart[foldName(f.name)] || f.apart
	}
	for _, f := range fields {
		identity := foldName(f.name)
		if apart[identity] {
			identity = f.name
		}
		if !named[identity] {
			named[identity] = true
			columns = append(columns, spec.Column{Name: f.name})
		}
	}
	return columns
}

// findKinds gives each column the kind on which all files agree, else STRING.
func findKinds(columns spec.Columns, surveys []*survey) {
	for _, s := range surveys {
		for i, profile := range s.profiles(columns) {
			if kind := profile.Kind(s.given); columns[i].Type == spec.Null {
				columns[i].Type = kind
			} else if kind != spec.Null && kind != columns[i].Type {
				columns[i].Type = spec.String
			}
		}
	}
	for i := range columns {
		columns[i].Type = cmp.Or(columns[i].Type, spec.String)
	}
}

// refineNumbers settles each file's spelling, which tells the whole numbers from the rest.
func refineNumbers(columns spec.Columns, surveys []*survey) error {
	notLong, notDouble := make([]bool, len(columns)), make([]bool, len(columns))
	for _, s := range surveys {
		spelling, err := s.settle(columns)
		if err != nil {
			return err
		}
		for i, profile := range s.profiles(columns) {
			long, double := profile.Fits(spelling)
			notLong[i], notDouble[i] = notLong[i] || !long, notDouble[i] || !double
		}
	}
	for i := range columns {
		switch {
		case columns[i].Type != spec.Double:
		case !notLong[i]:
			columns[i].Type = spec.Long
		case notDouble[i]:
			columns[i].Type = spec.String
		}
	}
	return nil
}

// maxNameSize is the most bytes in the name of an inferred column.
const maxNameSize = 1024

func longName(name []byte) error {
	return fmt.Errorf("the name %s is longer than %d bytes, the limit for a column", cell.Show(name), maxNameSize)
}
