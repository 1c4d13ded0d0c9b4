package sql

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"weir/internal/spec"
)

// The model: random expressions, each with its SQL and a function that evaluates it on one row in the plainest way.

// failure is what the model panics with where SQL has an error.
type failure string

type term struct {
	sql  string
	typ  spec.Type // LONG, DOUBLE, STRING or BOOLEAN
	eval func(row) any
}

var modelTypes = []spec.Type{spec.Long, spec.Double, spec.String, spec.Boolean}

var modelColumns = spec.Columns{
	{Name: "small", Type: spec.Int}, {Name: "rising", Type: spec.Long}, {Name: "wide", Type: spec.Long},
	{Name: "x", Type: spec.Double}, {Name: "tag", Type: spec.String}, {Name: "word", Type: spec.String},
	{Name: "flag", Type: spec.Boolean},
}

type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// value returns floats that are small multiples of a quarter, so that their sums are exact in any order.
func (g generator) value(t spec.Type) any {
	switch t {
	case spec.Boolean:
		return g.IntN(2) == 0
	case spec.Double:
		return float64(g.IntN(33)-16) / 4
	case spec.String:
		return oneOf(g, "", "a", "A", "ab", "é", "b%", "a_c", "a long common prefix 1", "a long common prefix 2", "\x00")
	default:
		return int64(g.IntN(12) - 4)
	}
}

func (g generator) wide() int64 {
	return oneOf(g, math.MinInt64, math.MaxInt64, 0, -1, int64(g.Uint64())>>g.IntN(64), g.Int64N(1000))
}

func (g generator) table(n int) *testTable {
	t := &testTable{columns: modelColumns}
	nulls := make([]int, len(modelColumns))
	for i := range nulls {
		nulls[i] = oneOf(g, 0, 0, 1, 10, 10, 50, 100)
	}
	for i := range n {
		r := row{
			g.value(spec.Long), int64(i / 3), g.wide(), g.value(spec.Double), g.value(spec.String),
			"w" + strconv.Itoa(g.IntN(n)), g.value(spec.Boolean),
		}
		for column := range r {
			if g.IntN(100) < nulls[column] {
				r[column] = nil
			}
		}
		t.rows = append(t.rows, r)
	}
	return t
}

func compareValues(a, b any) int {
	switch a := a.(type) {
	case int64:
		return cmp.Compare(a, b.(int64))
	case float64:
		return cmp.Compare(a, b.(float64))
	case string:
		return cmp.Compare(a, b.(string))
	default:
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	}
}

func literal(t spec.Type, x any) term {
	text := fmt.Sprint(x)
	switch x := x.(type) {
	case nil:
		text = fmt.Sprintf("CAST(NULL AS %s)", t)
	case string:
		text = "'" + x + "'"
	case float64:
		text = strconv.FormatFloat(x, 'f', 2, 64)
	}
	return term{"(" + text + ")", t, func(row) any { return x }}
}

func (g generator) constant(t spec.Type) term {
	switch {
	case g.IntN(15) == 0:
		return literal(t, nil)
	case t == spec.Long && g.IntN(10) == 0:
		return literal(t, g.wide())
	default:
		return literal(t, g.value(t))
	}
}

func (g generator) column(t spec.Type) term {
	for {
		if i := g.IntN(len(modelColumns)); modelColumns[i].Type == t || t == spec.Long && i == 0 {
			return term{modelColumns[i].Name, t, func(r row) any { return r[i] }}
		}
	}
}

func compose(t spec.Type, format string, args []term, eval func(row) any) term {
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = arg.sql
	}
	return term{"(" + fmt.Sprintf(format, texts...) + ")", t, eval}
}

// lenient evaluates all the arguments first.
func lenient(t spec.Type, format string, f func(x []any) any, args ...term) term {
	return compose(t, format, args, func(r row) any { return f(evalAll(args, r)) })
}

func strict(t spec.Type, format string, f func(x []any) any, args ...term) term {
	return lenient(t, format, func(x []any) any {
		if slices.Contains(x, nil) {
			return nil
		}
		return f(x)
	}, args...)
}

func evalAll(terms []term, r row) row {
	values := make(row, len(terms))
	for i, t := range terms {
		values[i] = t.eval(r)
	}
	return values
}

func (g generator) term(t spec.Type, depth int) term {
	if depth == 0 || g.IntN(6) == 0 {
		if g.IntN(3) == 0 {
			return g.constant(t)
		}
		return g.column(t)
	}
	sub := func(t spec.Type) term { return g.term(t, g.IntN(depth)) }
	switch {
	case g.IntN(4) == 0:
		return g.choice(t, sub)
	case t == spec.Long:
		return g.integer(sub)
	case t == spec.Double:
		return g.double(sub)
	case t == spec.String:
		return g.text(sub)
	default:
		return g.condition(sub)
	}
}

func (g generator) choice(t spec.Type, sub func(spec.Type) term) term {
	a, b, c := sub(t), sub(t), sub(t)
	switch g.IntN(4) {
	case 0:
		p, q := sub(spec.Boolean), sub(spec.Boolean)
		return compose(t, "CASE WHEN %s THEN %s WHEN %s THEN %s ELSE %s END", []term{p, a, q, b, c}, func(r row) any {
			if p.eval(r) == true {
				return a.eval(r)
			} else if q.eval(r) == true {
				return b.eval(r)
			}
			return c.eval(r)
		})
	case 1:
		return compose(t, "COALESCE(%s, %s, %s)", []term{a, b, c}, func(r row) any {
			for _, arg := range []term{a, b, c} {
				if x := arg.eval(r); x != nil {
					return x
				}
			}
			return nil
		})
	case 2:
		return lenient(t, "NULLIF(%s, %s)", func(x []any) any {
			if x[0] == x[1] {
				return nil
			}
			return x[0]
		}, a, b)
	default:
		return lenient(t, "GREATEST(%s, %s, %s)", func(x []any) any { return best(withoutNulls(x), slices.MaxFunc) }, a, b, c)
	}
}

func withoutNulls(x []any) []any { return slices.DeleteFunc(x, func(x any) bool { return x == nil }) }

func best(x []any, pick func([]any, func(a, b any) int) any) any {
	if len(x) == 0 {
		return nil
	}
	return pick(x, compareValues)
}

func fitted(x *big.Int) int64 {
	if !x.IsInt64() {
		panic(failure("overflow"))
	}
	return x.Int64()
}

func (g generator) integer(sub func(spec.Type) term) term {
	if g.IntN(5) == 0 {
		return strict(spec.Long, "LENGTH(%s)", func(x []any) any { return int64(len([]rune(x[0].(string)))) }, sub(spec.String))
	}
	op := oneOf(g, "+", "-", "*", "/", "%%")
	f := map[string]func(z, x, y *big.Int) *big.Int{
		"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "/": (*big.Int).Quo, "%%": (*big.Int).Rem,
	}[op]
	return strict(spec.Long, "%s "+op+" %s", func(x []any) any {
		if x[1] == int64(0) && (op == "/" || op == "%%") {
			panic(failure("division by zero"))
		}
		return fitted(f(new(big.Int), big.NewInt(x[0].(int64)), big.NewInt(x[1].(int64))))
	}, sub(spec.Long), sub(spec.Long))
}

func (g generator) double(sub func(spec.Type) term) term {
	a, b := sub(spec.Double), sub(spec.Double)
	switch g.IntN(3) {
	case 0:
		return strict(spec.Double, "%s - %s", func(x []any) any { return x[0].(float64) - x[1].(float64) }, a, b)
	case 1:
		return strict(spec.Double, "%s * %s", func(x []any) any { return x[0].(float64) * x[1].(float64) }, a, b)
	default:
		return strict(spec.Double, "%s + %s %% 7", func(x []any) any { return x[0].(float64) + float64(x[1].(int64)%7) }, a, sub(spec.Long))
	}
}

func (g generator) text(sub func(spec.Type) term) term {
	a := sub(spec.String)
	switch g.IntN(4) {
	case 0:
		return strict(spec.String, "UPPER(%s)", func(x []any) any { return strings.ToUpper(x[0].(string)) }, a)
	case 1:
		return strict(spec.String, "%s || %s", func(x []any) any { return x[0].(string) + x[1].(string) }, a, sub(spec.String))
	case 2:
		return strict(spec.String, "CAST(%s AS STRING)", func(x []any) any { return fmt.Sprint(x[0]) }, sub(spec.Long))
	default:
		return strict(spec.String, "SUBSTRING(%s, 2, 2)", func(x []any) any {
			runes := []rune(x[0].(string))
			return string(runes[min(1, len(runes)):min(3, len(runes))])
		}, a)
	}
}

var orderings = map[string][]int{"=": {0}, "<>": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}

func compared(op string, a, b term) term {
	return strict(spec.Boolean, "%s "+op+" %s", func(x []any) any { return slices.Contains(orderings[op], compareValues(x[0], x[1])) }, a, b)
}

// connected leaves out the right side if the left decides.
func connected(op string, a, b term) term {
	decisive := op == "OR"
	return compose(spec.Boolean, "%s "+op+" %s", []term{a, b}, func(r row) any {
		x := a.eval(r)
		if x == decisive {
			return x
		}
		if y := b.eval(r); y == decisive || x != nil {
			return y
		}
		return nil
	})
}

func (g generator) condition(sub func(spec.Type) term) term {
	t := oneOf(g, modelTypes...)
	a := sub(t)
	switch g.IntN(10) {
	case 0, 1:
		return connected(oneOf(g, "AND", "OR"), sub(spec.Boolean), sub(spec.Boolean))
	case 2:
		return strict(spec.Boolean, "NOT %s", func(x []any) any { return x[0] == false }, sub(spec.Boolean))
	case 3:
		return lenient(spec.Boolean, "%s IS NULL", func(x []any) any { return x[0] == nil }, a)
	case 4:
		return lenient(spec.Boolean, "%s IS DISTINCT FROM %s", func(x []any) any { return x[0] != x[1] }, a, sub(t))
	case 5:
		return lenient(spec.Boolean, "%s IN (%s, %s, %s)", func(x []any) any {
			switch {
			case x[0] != nil && slices.Contains(x[1:], x[0]):
				return true
			case slices.Contains(x, nil):
				return nil
			default:
				return false
			}
		}, a, g.constant(t), g.constant(t), g.term(t, 0))
	case 6:
		return g.like(sub(spec.String))
	case 7:
		low, high := g.constant(t), g.constant(t)
		return compose(spec.Boolean, "%s BETWEEN %s AND %s", []term{a, low, high}, connected("AND", compared(">=", a, low), compared("<=", a, high)).eval)
	default:
		return compared(oneOf(g, "=", "<>", "<", "<=", ">", ">="), a, g.term(t, 0))
	}
}

func (g generator) like(text term) term {
	var pattern string
	for range g.IntN(5) {
		pattern += oneOf(g, "%", "%", "_", "a", "b", "é", "w", "1", "o")
	}
	re := regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
	return strict(spec.Boolean, "%s LIKE %s", func(x []any) any { return re.MatchString(x[0].(string)) }, text, literal(spec.String, pattern))
}

// summary is an aggregate of the model.
type summary struct {
	sql  string
	eval func([]row) any
}

func (g generator) summary() summary {
	name, t := oneOf(g, "COUNT", "SUM", "MIN", "MAX", "AVG"), oneOf(g, modelTypes...)
	if name == "SUM" || name == "AVG" {
		t = oneOf(g, spec.Long, spec.Double)
	}
	arg, filter, distinct := g.term(t, g.IntN(2)), literal(spec.Boolean, true), oneOf(g, "", "", "DISTINCT ")
	if name == "AVG" && t == spec.Long {
		arg = strict(t, "%s %% 1000", func(x []any) any { return x[0].(int64) % 1000 }, arg)
	}
	if name == "COUNT" && g.IntN(2) == 0 {
		arg, distinct = term{"*", t, filter.eval}, ""
	}
	if g.IntN(4) == 0 {
		filter = g.term(spec.Boolean, 1)
	}
	return summarised(name, distinct, arg, filter)
}

func summarised(name, distinct string, arg, filter term) summary {
	sql := name + "(" + distinct + arg.sql + ")"
	if filter.sql != literal(spec.Boolean, true).sql {
		sql += " FILTER (WHERE " + filter.sql + ")"
	}
	return summary{sql, func(rows []row) any {
		var values []any
		for _, r := range rows {
			if filter.eval(r) == true {
				values = append(values, arg.eval(r))
			}
		}
		if values = withoutNulls(values); distinct != "" {
			slices.SortFunc(values, compareValues)
			values = slices.Compact(values)
		}
		return summarise(name, values)
	}}
}

func summarise(name string, values []any) any {
	switch {
	case name == "COUNT":
		return int64(len(values))
	case name == "MIN" || len(values) == 0:
		return best(values, slices.MinFunc)
	case name == "MAX":
		return best(values, slices.MaxFunc)
	}
	ints, floats := new(big.Int), 0.0
	for _, x := range values {
		if n, ok := x.(int64); ok {
			ints.Add(ints, big.NewInt(n))
		} else {
			floats += x.(float64)
		}
	}
	if name == "AVG" {
		return (floats + float64(ints.Int64())) / float64(len(values))
	}
	if _, ok := values[0].(int64); ok {
		return fitted(ints)
	}
	return floats
}
