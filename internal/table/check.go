package table

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/internal/broker/rows"
	"weir/internal/catalog"
	"weir/internal/fault"
	"weir/internal/spec"
)

// A definition is a table's declaration with its defaults filled in.
type definition struct {
	columns spec.Columns
	time    string // the column's exact name
	topic   string
}

// Check refuses a table that is not valid, and a change that discards values without consent.
func (s *Service) Check(ctx context.Context, change catalog.Change) error {
	if change.New == nil {
		return s.checkDelete(ctx, change)
	}
	want, err := s.resolve(ctx, change.New, change.After)
	if err != nil || change.Old == nil || change.DeleteData {
		return err
	}
	had, err := s.resolve(ctx, change.Old, s.config.Catalog)
	if err != nil { // the old declaration has lost its defaults, so go by the columns in force
		t, err := s.find(ctx, change.Old.Name)
		if err != nil {
			return err
		}
		had.columns = t.current().head.declared()
	}
	return s.checkColumnsStay(ctx, change.New.Name, had.columns, want.columns)
}

func (s *Service) checkDelete(ctx context.Context, change catalog.Change) error {
	if change.DeleteData {
		return nil
	}
	count, err := s.countRows(ctx, change.Old.Name)
	if err != nil {
		return fmt.Errorf("its rows cannot be counted: %w; add --delete-data to delete it all the same", err)
	}
	if count > 0 {
		return fault.Conflict.Errorf("deleting it would discard %s; add --delete-data to go ahead", inRows(count))
	}
	return nil
}

func (s *Service) checkColumnsStay(ctx context.Context, name spec.Name, had, want spec.Columns) error {
	types := make(map[string]spec.Type, len(want))
	for _, c := range want {
		types[c.Name] = c.Type
	}
	var losses []string
	path := "spec.columns"
	for _, c := range had {
		if next, kept := types[c.Name]; !kept {
			losses = append(losses, fmt.Sprintf("dropping column %q", c.Name))
		} else if next != c.Type {
			path = "spec.columns." + c.Name
			losses = append(losses, fmt.Sprintf("changing column %q from %s to %s", c.Name, c.Type, next))
		}
	}
	if len(losses) == 0 {
		return nil
	}
	count, err := s.countRows(ctx, name)
	if err != nil || count == 0 {
		return err
	}
	return &spec.FieldError{Path: path, Err: fault.Conflict.Errorf(
		"%s would discard those values in %s; add --delete-data to go ahead", english.WordSeries(losses, "and"), inRows(count))}
}

func inRows(count int64) string {
	if count == 1 {
		return "1 row"
	}
	return humanize.Comma(count) + " rows"
}

func (s *Service) countRows(ctx context.Context, name spec.Name) (int64, error) {
	t, err := s.find(ctx, name)
	if err != nil || len(t.current().head.Columns) == 0 {
		return 0, err
	}
	if err := t.awaitRecovery(ctx); err != nil {
		return 0, err
	}
	now := t.current()
	return totalRows(now.parts) + int64(now.tail.Rows()), nil
}

// resolve checks a declaration and fills in its defaults from a view of the catalog.
func (s *Service) resolve(ctx context.Context, resource *spec.Resource, view catalog.View) (definition, error) {
	declared := resource.Spec.(*spec.Table)
	d := definition{columns: declared.Columns}
	if declared.From != nil {
		d.topic = declared.From.Topic
		if err := checkTopic(resource, d.topic); err != nil {
			return d, &spec.FieldError{Path: "spec.from.topic", Err: err}
		}
	}
	var err error
	if len(d.columns) == 0 {
		if d.columns, err = s.topicColumns(ctx, resource.Name.Namespace.Name(d.topic), view); err != nil {
			return d, err
		}
	}
	if declared.Time != "" {
		if d.time, err = findTime(d.columns, declared.Time); err != nil {
			return d, &spec.FieldError{Path: "spec.time", Err: err}
		}
	}
	return d, nil
}

func checkTopic(resource *spec.Resource, topic string) error {
	if err := spec.ValidateName("topic", topic); err != nil {
		return err
	}
	if topic == rows.DeadLetterTopic(resource).Local {
		return fault.Invalid.Errorf("a table cannot read its own dead letters")
	}
	return nil
}

func (s *Service) topicColumns(ctx context.Context, name spec.Name, view catalog.View) (spec.Columns, error) {
	if name.Local == "" {
		return nil, &spec.FieldError{Path: "spec.columns", Err: fault.Invalid.Errorf("a table with no topic must list its columns")}
	}
	columns, err := s.config.Broker.ColumnsIn(ctx, view, name)
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		return nil, &spec.FieldError{Path: "spec.columns", Err: fault.Invalid.Errorf(
			"topic %q has no columns for the table to take; list them in the table or in the topic", name.Local)}
	}
	return columns, nil
}

func findTime(columns spec.Columns, name string) (string, error) {
	at := columns.Index(name)
	if at < 0 {
		return "", fault.Invalid.Errorf("there is no column %q%s", name, fault.Suggest(name, columns.Names()))
	}
	if columns[at].Type != spec.Timestamp {
		return "", fault.Invalid.Errorf("column %q is %s, and the time column must be a TIMESTAMP", name, columns[at].Type)
	}
	return columns[at].Name, nil
}
