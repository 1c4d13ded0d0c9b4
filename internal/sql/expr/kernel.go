package expr

import (
	"errors"

	"weir/internal/fault"
	"weir/internal/vector"
)

// A kernel computes a call for every row of args, which have one length. Out arrives with that many Ints or
// Floats, or with no Text. For a strict call its Nulls are set already, and a null row must not cause an error.
type kernel func(out *vector.Vector, args []*vector.Vector) error

type number interface{ int64 | float64 }

func numbers[T number](v *vector.Vector) []T {
	if ints, ok := any(&v.Ints).(*[]T); ok {
		return *ints
	}
	return *any(&v.Floats).(*[]T)
}

// each1 makes a kernel of a function of one number.
func each1[A, R number](f func(A) (R, error)) kernel {
	return func(out *vector.Vector, args []*vector.Vector) (err error) {
		results := numbers[R](out)
		for i, a := range numbers[A](args[0]) {
			if results[i], err = f(a); err != nil && !out.IsNull(i) {
				return err
			}
		}
		return nil
	}
}

// each2 makes a kernel of a function of two numbers.
func each2[A, B, R number](f func(A, B) (R, error)) kernel {
	return func(out *vector.Vector, args []*vector.Vector) (err error) {
		results, b := numbers[R](out), numbers[B](args[1])
		for i, a := range numbers[A](args[0]) {
			if results[i], err = f(a, b[i]); err != nil && !out.IsNull(i) {
				return err
			}
		}
		return nil
	}
}

// each3 makes a kernel of a function of three integers.
func each3(f func(a, b, c int64) (int64, error)) kernel {
	return func(out *vector.Vector, args []*vector.Vector) (err error) {
		for i, a := range args[0].Ints {
			if out.Ints[i], err = f(a, args[1].Ints[i], args[2].Ints[i]); err != nil && !out.IsNull(i) {
				return err
			}
		}
		return nil
	}
}

// mostText bounds the text that one call makes from one batch, since REPLACE, || and a repeated code can multiply it.
const mostText = 256 << 20

var errTooMuchText = fault.TooLarge.Errorf("this makes more than 256 MiB of text from one batch of rows")

// eachText makes a kernel of a function that appends one row's text. It skips rows already known to be null.
func eachText(f func(dst []byte, args []*vector.Vector, row int) ([]byte, error)) kernel {
	return func(out *vector.Vector, args []*vector.Vector) error {
		for row := range args[0].Len() {
			if !out.IsNull(row) {
				data, err := f(out.Text.Data, args, row)
				if err != nil {
					return err
				}
				if len(data) > mostText {
					return errTooMuchText
				}
				out.Text.Data = data
			}
			out.Text.End()
		}
		return nil
	}
}

// placed makes err an *Error at the given place, unless it has a place already.
func placed(at int, err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*Error](err); ok {
		return err
	}
	return &Error{At: at, Err: err}
}
