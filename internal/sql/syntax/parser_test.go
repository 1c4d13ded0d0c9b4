package syntax

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"weir/internal/fault"
)

// shape prints a tree with every node in brackets and without positions, independently of String.
func shape(v reflect.Value) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return shape(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, shape(v.Index(i)))
		}
		return strings.Join(parts, ", ")
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch {
			case value.IsZero() || field.Type == reflect.TypeFor[At]() || field.Name == "Quoted":
			case value.Kind() == reflect.Bool:
				parts = append(parts, field.Name)
			default:
				parts = append(parts, field.Name+":"+shape(value))
			}
		}
		return v.Type().Name() + "[" + strings.Join(parts, " ") + "]"
	default:
		return fmt.Sprint(v)
	}
}

func shapeOf(node any) string { return shape(reflect.ValueOf(node)) }

func mustParse(t testing.TB, query string) *Select {
	t.Helper()
	s, err := Parse(query)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func parseExpr(t testing.TB, text string) Expr {
	t.Helper()
	return mustParse(t, "SELECT "+text).Items[0].Expr
}

var groupings = [][2]string{
	{"a OR b AND NOT c = d", "a OR (b AND (NOT (c = d)))"},
	{"a - b - c * d % e", "(a - b) - ((c * d) % e)"},
	{"a || b + c LIKE d || e ESCAPE f", "(a || (b + c)) LIKE (d || e) ESCAPE f"},
	{"a BETWEEN b AND c + 1 AND d", "(a BETWEEN b AND (c + 1)) AND d"},
	{"NOT a IN (1) = b IS NULL", "NOT (((a IN (1)) = b) IS NULL)"},
	{"a IS NOT DISTINCT FROM b = c OR d", "(a IS NOT DISTINCT FROM (b = c)) OR d"},
	{"-a::int * b", "(-(CAST(a AS INT))) * b"},
	{"-1::int", "-(CAST(1 AS INT))"},
	{"a = NOT b AND c", "(a = (NOT b)) AND c"},
	{"a-1", "a - (1)"},
}

func TestPrecedence(t *testing.T) {
	for _, c := range groupings {
		if got, want := shapeOf(parseExpr(t, c[0])), shapeOf(parseExpr(t, c[1])); got != want {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, want)
		}
	}
}

var spellings = [][2]string{
	{"count( * )filter(where x!=1)", "COUNT(*) FILTER (WHERE x <> 1)"},
	{"Count(distinct a,b)+sum(all c)", "COUNT(DISTINCT a, b) + SUM(c)"},
	{`("t"."Mixed Case")=="select"||"a""b"`, `t."Mixed Case" = "select" || "a""b"`},
	{"a-(b-c)-(d*e)", "a - (b - c) - d * e"},
	{"(a<b)=(c<d)", "(a < b) = (c < d)"},
	{"- -1 - - a - -(2)", "-(-1) - -a - -(2)"},
	{"-9223372036854775808 + .5 + 1. + 1E-3", "-9223372036854775808 + .5 + 1. + 1E-3"},
	{"'it''s' not ilike '' escape '!'", "'it''s' NOT ILIKE '' ESCAPE '!'"},
	{"x not between 1 and 2 is not true", "x NOT BETWEEN 1 AND 2 IS NOT TRUE"},
	{"x not in(null,true,false)", "x NOT IN (NULL, TRUE, FALSE)"},
	{"case a when 1 then end when 2 then b else c end", "CASE a WHEN 1 THEN end WHEN 2 THEN b ELSE c END"},
	{"x::double precision::timestamp with time zone", "CAST(CAST(x AS DOUBLE PRECISION) AS TIMESTAMP)"},
	{"try_cast(x as long)", "TRY_CAST(x AS LONG)"},
	{"extract(hour from timestamp '2013-01-01 05:00')", "EXTRACT(HOUR FROM TIMESTAMP '2013-01-01 05:00')"},
	{"date '1998-12-01' - interval '90' day", "DATE '1998-12-01' - INTERVAL '90 days'"},
	{"current_timestamp - interval 1 hour", "CURRENT_TIMESTAMP() - INTERVAL '1 hour'"},
	{"interval '1 Year 1 quarter -1.5 hours'", "INTERVAL '15 months -90 minutes'"},
	{"interval '010 weeks' + interval '0' day", "INTERVAL '70 days' + INTERVAL '0 seconds'"},
	{"left(größe, 1) /* a */ -- b", "LEFT(größe, 1)"},
}

func TestCanonicalText(t *testing.T) {
	for _, c := range spellings {
		if got := parseExpr(t, c[0]).String(); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestClauses(t *testing.T) {
	const star, a = "Items:Item[Expr:Star[]]", "Column[Name:a]"
	for query, want := range map[string]string{
		`select distinct t.*, a x, a AS "y z" from topic."a-b" t;`: "Distinct Items:Item[Expr:Star[Table:t]], Item[Expr:" + a +
			" Alias:x], Item[Expr:" + a + " Alias:y z] From:Table[Qualifier:topic Name:a-b Alias:t]",
		"SELECT * FROM t AS full WHERE a GROUP BY a, a HAVING a": star + " From:Table[Name:t Alias:full] Where:" + a +
			" GroupBy:" + a + ", " + a + " Having:" + a,
		"SELECT * ORDER BY a ASC NULLS FIRST, a DESC NULLS LAST": star + " OrderBy:Order[Expr:" + a + " Nulls:1], Order[Expr:" + a + " Descending Nulls:2]",
		"SELECT * LIMIT 1, 2":                star + " Limit:Count[Rows:2] Offset:Count[Rows:1]",
		"SELECT * LIMIT 2 OFFSET 1":          star + " Limit:Count[Rows:2] Offset:Count[Rows:1]",
		"SELECT * FROM t OFFSET 1 LIMIT 0":   star + " From:Table[Name:t] Limit:Count[] Offset:Count[Rows:1]",
		"\uFEFF-- all\r\nSELECT * LIMIT ALL": star,
	} {
		if got := shapeOf(mustParse(t, query)); got != "Select["+want+"]" {
			t.Errorf("%s\n got %s\nwant Select[%s]", query, got, want)
		}
	}
}

func TestEverydayWordsAreNames(t *testing.T) {
	for name := range strings.FieldsSeq("year month day hour time timestamp date interval value key count user first last end cast filter top at desc") {
		s := mustParse(t, strings.ReplaceAll("SELECT @, 1 @, @.@ AS @ FROM @ @ WHERE @ > 1 GROUP BY @ ORDER BY @ DESC", "@", name))
		if s.Items[0].Expr.String() != name || s.Items[1].Alias != name || s.From.Alias != name || s.OrderBy[0].Expr.String() != name {
			t.Errorf("%s: %s", name, shapeOf(s))
		}
	}
}

func TestWalkAndPositions(t *testing.T) {
	const query = "SELECT CASE WHEN a IN (-1) THEN f(t.b) FILTER (WHERE c) END + d::int"
	var got []byte
	Walk(mustParse(t, query).Items[0].Expr, func(e Expr) bool {
		got = append(got, query[e.Pos()])
		_, cast := e.(*Cast)
		return !cast
	})
	if want := "+CIa-ftc:"; string(got) != want {
		t.Errorf("visited %s, want %s", got, want)
	}
}

// In each query, ^ stands before the place of the error.
var mistakes = [][2]string{
	{"^", "expected SELECT, found the end"},
	{"^SELEC 1", `did you mean "SELECT"?`},
	{"SELECT a ^FORM t", `did you mean "FROM"?`},
	{"SELECT a AS b ^FORM t", `did you mean "FROM"?`},
	{"SELECT * ^form t", `did you mean "FROM"?`},
	{"SELECT a FROM t ^WERE b", `did you mean "WHERE"?`},
	{"SELECT a FROM t WHERE b ^ODER BY a", `did you mean "ORDER"?`},
	{"SELECT a FROM t WHERE b ^BETWEEM 1 AND 2", `did you mean "BETWEEN"?`},
	{"SELECT a FROM t ORDER BY a ^DECS", `did you mean "DESC"?`},
	{"SELECT a FROM t ORDER BY a ^WHERE b", "out of place"},
	{"SELECT a, ^FROM t", "expected an expression"},
	{"SELECT ^order FROM t", `written "order"`},
	{"SELECT (1 +^ \n", "found the end of the query"},
	{"SELECT a FROM t ^FULL JOIN u", "joins are not supported"},
	{"SELECT a FROM t x ^JOIN u", "joins are not supported"},
	{"SELECT a FROM t^, u", "joins are not supported"},
	{"SELECT a FROM ^(SELECT 1)", "subqueries are not supported"},
	{"SELECT a IN (^SELECT 1)", "subqueries are not supported"},
	{"SELECT EXISTS (^SELECT 1)", "subqueries are not supported"},
	{"SELECT (^WITH x AS (SELECT 1) SELECT 2)", "subqueries are not supported"},
	{"SELECT 1 ^UNION SELECT 2", "UNION is not supported"},
	{"SELECT a FROM t ^EXCEPT SELECT 2", "EXCEPT is not supported"},
	{"SELECT SUM(a) ^OVER (ORDER BY b)", "window functions"},
	{"SELECT a ^ISNULL", "ISNULL is not supported"},
	{"SELECT a ^AT TIME ZONE 'UTC'", "not supported"},
	{"SELECT DISTINCT ^ON (a) b", "DISTINCT ON is not supported"},
	{"SELECT ^TOP 5 a", "LIMIT 5"},
	{"SELECT a GROUP BY ^ROLLUP(a)", "not supported"},
	{"SELECT a::varchar^(3)", "not supported"},
	{"^INSERT INTO t VALUES (1)", "INSERT is not supported"},
	{"SELECT 1; ^SELECT 2", "several statements"},
	{"SELECT a FROM ^dead-letters", "double quotes"},
	{"SELECT 1 < a ^< 3", "do not chain"},
	{"SELECT a ^NOT NULL", "IS NOT NULL"},
	{"SELECT ^0x1F", "not a number"},
	{"SELECT ^'a''", "no closing '"},
	{"SELECT ^`a`", "double quotes"},
	{"SELECT 1 ^/*/", "no closing */"},
	{"SELECT '^\xff'", "UTF-8"},
	{"SELECT 1 LIMIT ^-1", "whole number"},
	{"SELECT 1 LIMIT ^9223372036854775808", "too many"},
	{"SELECT 1 LIMIT 1, 2 ^OFFSET 3", "out of place"},
	{"SELECT INTERVAL '1' ^HUOR", `did you mean "hour"?`},
	{"SELECT INTERVAL ^'90'", "a number and a unit"},
	{"SELECT INTERVAL ^'1.5 months'", "whole number of months"},
	{"SELECT INTERVAL ^'1e999999999 days'", "not a number"},
	{"SELECT INTERVAL ^'999999999 days'", "too long"},
}

func TestErrorsNamePlaceAndCause(t *testing.T) {
	for _, c := range mistakes {
		_, err := Parse(strings.Replace(c[0], "^", "", 1))
		e, ok := errors.AsType[*Error](err)
		if !ok || fault.KindOf(err) != fault.Invalid || e.Line != 1 || e.Column != strings.Index(c[0], "^")+1 || !strings.Contains(e.Message, c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestErrorShowsTheLine(t *testing.T) {
	_, err := Parse("SELECT 1,\r\n\t'日本' FORM t\r\nLIMIT 1")
	want := "line 2, column 7: unexpected FORM; did you mean \"FROM\"?\n   '日本' FORM t\n          ^"
	if err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
	long := strings.Repeat("a", 500)
	if err := Errorf(long+"!"+long, 500, "%w", fault.NotFound); len(err.Error()) > 250 || fault.KindOf(err) != fault.NotFound {
		t.Errorf("kind %s: %v", fault.KindOf(err), err)
	}
}

func TestLimits(t *testing.T) {
	for _, c := range [][2]string{{"(", ")"}, {"NOT ", ""}, {"- ", ""}, {"f(", ")"}, {"", "+a"}, {"", " OR a"}, {"", "::int"}, {"", " IS NULL"}} {
		nest := func(n int) string { return "SELECT " + strings.Repeat(c[0], n) + "a" + strings.Repeat(c[1], n) }
		mustParse(t, nest(MaxDepth-1))
		for _, n := range []int{MaxDepth, 100 * MaxDepth} {
			if _, err := Parse(nest(n)); err == nil || !strings.Contains(err.Error(), "levels deep") {
				t.Errorf("%d of %q: %v", n, c, err)
			}
		}
	}
	mustParse(t, "SELECT a IN (0"+strings.Repeat(",1", 100*MaxDepth)+")")
	if _, err := Parse("SELECT 1" + strings.Repeat(" ", MaxLength)); !errors.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}

// FuzzParse checks that every error has a place, and that canonical text parses to the tree it came from.
func FuzzParse(f *testing.F) {
	for _, c := range append(groupings, spellings...) {
		f.Add("SELECT " + c[0])
	}
	for _, c := range mistakes {
		f.Add(strings.Replace(c[0], "^", "", 1))
	}
	f.Fuzz(func(t *testing.T, query string) {
		if len(query) > MaxDepth/2 {
			t.Skip("canonical text may nest deeper than the original")
		}
		s, err := Parse(query)
		if err != nil {
			if _, ok := errors.AsType[*Error](err); !ok {
				t.Fatalf("no place in %v", err)
			}
			return
		}
		for _, item := range s.Items {
			text := item.Expr.String()
			if got, want := shapeOf(parseExpr(t, "ALL "+text)), shapeOf(item.Expr); got != want {
				t.Fatalf("%s\n got %s\nwant %s", text, got, want)
			}
		}
	})
}
