package expr

import (
	"fmt"
	"math"
	"slices"

	"weir/internal/spec"
	"weir/internal/vector"
)

func isInteger(t spec.Type) bool { return t == spec.Int || t == spec.Long }

func isNumber(t spec.Type) bool { return isInteger(t) || t == spec.Float || t == spec.Double }

// Coerces reports whether e may stand, with no CAST, where a value of the given type is wanted.
func Coerces(e *Expr, to spec.Type) bool {
	switch {
	case e.Type == to, e.Type == spec.Null:
		return true
	case to == spec.Long:
		return e.Type == spec.Int
	case to == spec.Double:
		return isNumber(e.Type)
	default:
		return to == spec.Timestamp && e.Type == spec.String && e.op == opConstant
	}
}

// Coerce converts e to a type that it Coerces to. Text that is not a timestamp fails at once.
func Coerce(e *Expr, to spec.Type) (*Expr, error) {
	if to == spec.Timestamp && e.Type == spec.String && e.isValue() {
		micros, err := vector.ParseTimestamp(e.value.StringAt(0))
		if err != nil {
			return nil, &Error{At: e.At, Err: err}
		}
		return Int(spec.Timestamp, micros), nil
	}
	return Cast(e.At, e, to, false)
}

// commonType returns the one type that all of args coerce to.
func commonType(args []*Expr) (spec.Type, error) {
	common := spec.Null
	for _, arg := range args {
		switch {
		case common == spec.Null:
			common = arg.Type
		case isInteger(common) && isInteger(arg.Type):
			common = max(common, arg.Type)
		case isNumber(common) && isNumber(arg.Type) && common != arg.Type:
			common = spec.Double
		case common == spec.String && arg.Type == spec.Timestamp:
			common = spec.Timestamp
		}
	}
	if i := slices.IndexFunc(args, func(arg *Expr) bool { return !Coerces(arg, common) }); i >= 0 {
		return 0, fmt.Errorf("%s and %s do not mix; convert one with CAST", common, args[i].Type)
	}
	return common, nil
}

// unify coerces args to their common type.
func unify(args []*Expr) ([]*Expr, error) {
	common, err := commonType(args)
	if err != nil {
		return nil, err
	}
	unified := make([]*Expr, len(args))
	for i, arg := range args {
		if unified[i], err = Coerce(arg, common); err != nil {
			return nil, err
		}
	}
	return unified, nil
}

// unifyCompared is unify for values that are compared. A decimal constant beside a FLOAT is read as a FLOAT,
// so that a stored 0.1 equals 0.1.
func unifyCompared(args []*Expr) ([]*Expr, error) {
	if slices.ContainsFunc(args, func(arg *Expr) bool { return arg.Type == spec.Float }) {
		args = slices.Clone(args)
		for i, arg := range args {
			if arg.Type == spec.Double && arg.isValue() && math.Abs(arg.value.Floats[0]) <= math.MaxFloat32 {
				args[i] = Float(float64(float32(arg.value.Floats[0])))
			}
		}
	}
	return unify(args)
}

// Condition checks that e can be true or false.
func Condition(e *Expr) (*Expr, error) {
	if !Coerces(e, spec.Boolean) {
		return nil, &Error{At: e.At, Err: fmt.Errorf("a condition must be BOOLEAN, and this is %s; compare it with something", e.Type)}
	}
	return Coerce(e, spec.Boolean)
}
