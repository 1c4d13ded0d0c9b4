package spec

// Namespace is a team's project: tenant/namespace.
type Namespace struct {
	Tenant  string
	Project string
}

// DefaultNamespace is where a resource lives unless it says otherwise.
var DefaultNamespace = Namespace{Tenant: "public", Project: "default"}

func (n Namespace) String() string { return n.Tenant + "/" + n.Project }

// Name returns the full name of a resource in this namespace.
func (n Namespace) Name(local string) Name { return Name{Namespace: n, Local: local} }

// Name is the full name of a resource: tenant/namespace/name.
type Name struct {
	Namespace Namespace
	Local     string
}

func (n Name) String() string { return n.Namespace.String() + "/" + n.Local }
