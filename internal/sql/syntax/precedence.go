package syntax

// precedence is how tightly an operator binds. The order is PostgreSQL's.
type precedence uint8

const (
	precLowest precedence = iota
	precOr
	precAnd
	precNot
	precIs
	precCompare
	precMatch // IN, BETWEEN, LIKE
	precConcat
	precAdd
	precMultiply
	precSign
	precOperand
)

// precedence returns how tightly op binds between two operands, or precLowest if it is no such operator.
func (op Op) precedence() precedence {
	switch op {
	case Or:
		return precOr
	case And:
		return precAnd
	case Distinct, NotDistinct:
		return precIs
	case Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual:
		return precCompare
	case Concat:
		return precConcat
	case Plus, Minus:
		return precAdd
	case Times, Divide, Modulo:
		return precMultiply
	default:
		return precLowest
	}
}

func precedenceOf(e Expr) precedence {
	switch e := e.(type) {
	case *Binary:
		return e.Op.precedence()
	case *Unary:
		if e.Op == Not {
			return precNot
		}
		return precSign
	case *Is:
		return precIs
	case *In, *Between, *Like:
		return precMatch
	default:
		return precOperand
	}
}
