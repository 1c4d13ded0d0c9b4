package access

import (
	"weir/internal/fault"
	"weir/internal/spec"
)

// Action is something done to a resource.
type Action string

// The actions.
const (
	Inspect Action = "inspect" // list it, or see its manifest and status
	Read    Action = "read"    // consume, subscribe or query
	Write   Action = "write"   // produce or load
	Create  Action = "create"
	Alter   Action = "alter" // change the manifest of one that exists
	Delete  Action = "delete"
)

// Authorize is the one check that every request passes. It fails with fault.Denied, or with fault.Unauthenticated
// for nobody. A name with no local part stands for its whole namespace. An empty kind and name stand for the server.
func (g *Guard) Authorize(identity Identity, action Action, kind spec.Kind, name spec.Name) error {
	switch {
	case identity.role == nobody:
		return g.needsToken("by an unknown caller")
	case g.May(identity, action, kind, name):
		return nil
	}
	return g.refuse(notPermitted, fault.Denied.Errorf("a caller with no token may not %s %s; %s", action, describe(kind, name), tokenRemedy))
}

// May says what Authorize would, for leaving out of an answer what the caller may not see. It counts no refusal.
func (g *Guard) May(identity Identity, action Action, kind spec.Kind, name spec.Name) bool {
	return identity.role == admin || identity.role == anonymous && anonymousMay(action, kind, name.Namespace)
}

func anonymousMay(action Action, kind spec.Kind, namespace spec.Namespace) bool {
	if namespace.Tenant != spec.DefaultNamespace.Tenant {
		return false
	}
	switch kind {
	case spec.KindTopic, spec.KindTable:
		return action == Inspect || action == Read || action == Write || action == Create
	case spec.KindPipeline:
		return action == Inspect
	default:
		return false
	}
}

func describe(kind spec.Kind, name spec.Name) string {
	switch {
	case kind == "":
		return "the server"
	case name.Local == "":
		return "the " + kind.Lower() + "s of " + name.Namespace.String()
	default:
		return kind.Lower() + " " + name.String()
	}
}
