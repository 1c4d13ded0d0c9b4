package expr

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"weir/internal/spec"
)

// functions holds every function and operator. To add one, add a line here.
var functions = map[string]binder{
	"+": overloads(
		sig(tLong, addInts, tLong, tLong), sig(tDouble, addFloats, tDouble, tDouble),
		sig(tLong, each1(same[int64]), tLong), sig(tDouble, each1(same[float64]), tDouble)),
	"-": overloads(
		sig(tLong, subtractInts, tLong, tLong), sig(tDouble, subtractFloats, tDouble, tDouble),
		sig(tLong, each1(negateInt), tLong), sig(tDouble, each1(negateFloat), tDouble)),
	"*":  overloads(sig(tLong, multiplyInts, tLong, tLong), sig(tDouble, multiplyFloats, tDouble, tDouble)),
	"/":  overloads(sig(tLong, each2(divideInts), tLong, tLong), sig(tDouble, each2(divideFloats), tDouble, tDouble)),
	"%":  modulo,
	"||": arity(2, 2, bindConcat(false)),

	"=": comparison(equal), "<>": comparison(less | greater),
	"<": comparison(less), "<=": comparison(less | equal),
	">": comparison(greater), ">=": comparison(greater | equal),
	"AND": logic(opAnd), "OR": logic(opOr), nameNot: bindNot,
	nameIn: bindIn, nameIsNull: bindIsNull, "IS DISTINCT FROM": bindDistinct,
	"LIKE": like(false), "ILIKE": like(true),
	"CASE":       bindCase,
	"+ INTERVAL": overloads(sig(tTime, each3(addInterval), tTime, tLong, tLong)),

	"ABS":     overloads(sig(tLong, each1(absInt), tLong), sig(tDouble, each1(absFloat), tDouble)),
	"CEIL":    ceiling,
	"CEILING": ceiling,
	"FLOOR":   overloads(sig(tLong, each1(same[int64]), tLong), sig(tDouble, each1(floor), tDouble)),
	"MOD":     modulo,
	"POWER":   overloads(sig(tDouble, each2(power), tDouble, tDouble)),
	"ROUND": overloads(
		sig(tLong, each1(same[int64]), tLong), sig(tDouble, each1(round), tDouble),
		sig(tLong, each2(roundIntTo), tLong, tLong), sig(tDouble, each2(roundFloatTo), tDouble, tLong)),
	"SQRT": overloads(sig(tDouble, each1(squareRoot), tDouble)),

	"CONCAT":    arity(1, many, bindConcat(true)),
	"LENGTH":    overloads(sig(tLong, length, tText)),
	"LOWER":     overloads(sig(tText, eachText(lower), tText)),
	"LTRIM":     trimming(true, false),
	"REPLACE":   overloads(sig(tText, eachText(replace), tText, tText, tText)),
	"RTRIM":     trimming(false, true),
	"SUBSTR":    substrings,
	"SUBSTRING": substrings,
	"TRIM":      trimming(true, true),
	"UPPER":     overloads(sig(tText, eachText(upper), tText)),

	"COALESCE": arity(1, many, bindCoalesce),
	"GREATEST": arity(1, many, extreme(greater)),
	"LEAST":    arity(1, many, extreme(less)),
	"NULLIF":   arity(2, 2, bindNullIf),

	"DATE_PART":  arity(2, 2, bindDatePart),
	"DATE_TRUNC": arity(2, 2, bindDateTrunc),
	"YEAR":       timeField("YEAR"),
	"QUARTER":    timeField("QUARTER"),
	"MONTH":      timeField("MONTH"),
	"DAY":        timeField("DAY"),
	"HOUR":       timeField("HOUR"),
	"MINUTE":     timeField("MINUTE"),
	"SECOND":     timeField("SECOND"),
}

// Those that have two names.
var (
	modulo     = overloads(sig(tLong, each2(moduloInts), tLong, tLong), sig(tDouble, each2(moduloFloats), tDouble, tDouble))
	ceiling    = overloads(sig(tLong, each1(same[int64]), tLong), sig(tDouble, each1(ceil), tDouble))
	substrings = overloads(sig(tText, eachText(substring), tText, tLong), sig(tText, eachText(substring), tText, tLong, tLong))
)

// The operators that filters know by name.
const (
	nameNot    = "NOT"
	nameIn     = "IN"
	nameIsNull = "IS NULL"
)

const (
	tLong   = spec.Long
	tDouble = spec.Double
	tText   = spec.String
	tTime   = spec.Timestamp
)

// operatorWords are the entries of functions that look like names, but that only the grammar can reach.
var operatorWords = []string{"AND", "OR", nameNot, nameIn, "LIKE", "ILIKE", "CASE"}

// IsFunction reports whether a query can call name, which is in upper case, as name(...).
func IsFunction(name string) bool { return functions[name] != nil && !isOperator(name) }

func isOperator(name string) bool {
	return name[0] < 'A' || name[0] > 'Z' || strings.Contains(name, " ") || slices.Contains(operatorWords, name)
}

// Functions lists the names for which IsFunction holds.
func Functions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(functions)), isOperator)
}

// Call applies a function or operator, which must exist, to arguments. An error is an *Error.
func Call(at int, name string, args ...*Expr) (*Expr, error) {
	e, err := functions[name](site{at, name}, args)
	return e, placed(at, err)
}

// A binder checks and coerces the arguments of a call, and builds its node.
type binder func(s site, args []*Expr) (*Expr, error)

// site is a call in the query.
type site struct {
	at   int
	name string
}

// strict builds a call that is null exactly where an argument is.
func (s site) strict(result spec.Type, k kernel, args ...*Expr) *Expr {
	return (&Expr{op: opCall, At: s.at, name: s.name, Type: result, kernel: k, args: args}).folded()
}

// lenient builds a call whose kernel decides where it is null.
func (s site) lenient(result spec.Type, k kernel, args ...*Expr) *Expr {
	return (&Expr{op: opCall, At: s.at, name: s.name, Type: result, kernel: k, args: args, lenient: true}).folded()
}

// special builds a node that does not evaluate all its arguments on all rows.
func (s site) special(result spec.Type, o op, args ...*Expr) *Expr {
	return (&Expr{op: o, At: s.at, Type: result, args: args}).folded()
}

const many = -1

func arity(least, most int, bind binder) binder {
	return func(s site, args []*Expr) (*Expr, error) {
		switch {
		case most == many && len(args) < least:
			return nil, fmt.Errorf("%s takes %d or more arguments, not %d", s.name, least, len(args))
		case most != many && (len(args) < least || len(args) > most):
			return nil, fmt.Errorf("%s takes %d arguments, not %d", s.name, most, len(args))
		}
		return bind(s, args)
	}
}

// signature is one form of a strict function.
type signature struct {
	result spec.Type
	kernel kernel
	params []spec.Type
}

func sig(result spec.Type, k kernel, params ...spec.Type) signature {
	return signature{result, k, params}
}

// overloads binds the first signature that the arguments coerce to.
func overloads(signatures ...signature) binder {
	return func(s site, args []*Expr) (_ *Expr, err error) {
		for _, form := range signatures {
			if !slices.EqualFunc(args, form.params, Coerces) {
				continue
			}
			coerced := make([]*Expr, len(args))
			for i, arg := range args {
				if coerced[i], err = Coerce(arg, form.params[i]); err != nil {
					return nil, err
				}
			}
			return s.strict(form.result, form.kernel, coerced...), nil
		}
		return nil, mismatch(s.name, args, signatures)
	}
}

func mismatch(name string, args []*Expr, signatures []signature) error {
	given := make([]spec.Type, len(args))
	for i, arg := range args {
		given[i] = arg.Type
	}
	var forms []string
	for _, form := range signatures {
		if !isOperator(name) || len(form.params) == len(args) {
			forms = append(forms, typeList(form.params))
		}
	}
	return fmt.Errorf("%s takes %s, not %s%s", name, strings.Join(forms, " or "), typeList(given), remedy(name, given))
}

// remedy guesses what was meant by arithmetic on what is not a number.
func remedy(name string, given []spec.Type) string {
	switch {
	case name == "-" && slices.Equal(given, []spec.Type{tTime, tTime}):
		return "; subtract one EXTRACT(EPOCH FROM t) from the other for the seconds between"
	case (name == "+" || name == "-") && given[0] == tTime:
		return fmt.Sprintf("; move a time with an interval: t %s INTERVAL '1' DAY", name)
	case name == "+" && slices.Equal(given, []spec.Type{tText, tText}):
		return "; join text with ||"
	default:
		return ""
	}
}

func typeList(types []spec.Type) string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.String()
	}
	return "(" + strings.Join(names, ", ") + ")"
}
