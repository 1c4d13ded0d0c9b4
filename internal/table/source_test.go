package table

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"weir/internal/broker/rows"
	"weir/internal/spec"
	"weir/internal/sql"
	"weir/internal/vector"
)

// Open lets queries name the table as `events`, and the topic, which has neither segments nor pruning, as `source`.
func (n *node) Open(ctx context.Context, name sql.TableName) (sql.Source, error) {
	if name.Name == events.Local {
		return n.tables.Source(ctx, events)
	}
	return rows.NewSource(ctx, n.topic(name.Name))
}

func (n *node) sql(text string) (answer []string) {
	n.t.Helper()
	result, err := sql.Query(n.ctx, n, text)
	n.must(err)
	defer result.Close()
	n.must(result.Each(n.ctx, func(batch *vector.Batch) error {
		answer = appendRows(answer, batch)
		return nil
	}))
	return answer
}

func TestSQLGivesTheSameAnswersOnATableAsOnItsTopic(t *testing.T) {
	n, random := newNode(t), rand.New(rand.NewPCG(1, 2))
	columns := append(slices.Clone(timedColumns), spec.Column{Name: "score", Type: spec.Double}, spec.Column{Name: "late", Type: spec.Int})
	n.must(n.apply(false, topicResource("source", columns), tableResource(fedBy("source", columns[:4]))))
	for id := range 470 {
		fields := []string{
			fmt.Sprintf(`"note":"n%d"`, id/40+random.IntN(3)), fmt.Sprintf(`"at":%d`, id/5*3600_000),
			fmt.Sprintf(`"score":%g`, float64(id-200+random.IntN(9))/4), fmt.Sprintf(`"late":%d`, random.IntN(600)-300),
		}
		if id < 230 {
			fields = fields[:3]
		} else if id == 230 {
			n.declare(fedBy("source", nil))
		}
		record := fmt.Sprintf(`{"id":%d`, id)
		for i, field := range fields {
			if random.IntN(5) > 0 && id/50 != 2*i {
				record += "," + field
			}
		}
		n.ingest("source", record+"}")
	}
	for _, filter := range []string{
		"TRUE", "id = 99", "id >= 100 AND id < 116", "id > 469", "id < 15.5", "note = 'n4'", "note > 'n10' AND note <= 'n3'",
		"note LIKE 'n1%'", "note IN ('n0', 'n9')", "note IS NULL", "score BETWEEN -2 AND 2.25", "score IS NULL OR score > 60",
		"late > 250", "late IS NULL", "NOT late < 0", `"at" >= TIMESTAMP '1970-01-03 00:00:00'`,
	} {
		for _, query := range []string{
			"SELECT * FROM %s WHERE %s",
			"SELECT note, COUNT(*), COUNT(late), MIN(score), MAX(id), SUM(late) FROM %s WHERE %s GROUP BY note ORDER BY note",
			`SELECT late, "at", COUNT(DISTINCT note) FROM %s WHERE %s GROUP BY late, "at" ORDER BY late, "at"`,
		} {
			onTable := fmt.Sprintf(query, "events", filter)
			if got, want := n.sql(onTable), n.sql(fmt.Sprintf(query, "source", filter)); !slices.Equal(got, want) {
				t.Errorf("%s\n got %q\nwant %q", onTable, got, want)
			}
		}
	}
}
