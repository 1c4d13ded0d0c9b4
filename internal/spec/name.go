package spec

import (
	"strings"

	"weir/internal/fault"
)

// MaxNameLength is the longest tenant, namespace or resource name, in bytes.
const MaxNameLength = 255

// Namespace is a team's project: tenant/namespace.
type Namespace struct {
	Tenant  string
	Project string
}

// DefaultNamespace is where a resource lives unless it says otherwise.
var DefaultNamespace = Namespace{Tenant: "public", Project: "default"}

// ParseNamespace reads tenant/namespace. A name with no slash is a namespace of the public tenant.
func ParseNamespace(text string) (Namespace, error) {
	tenant, project, found := strings.Cut(text, "/")
	if !found {
		tenant, project = DefaultNamespace.Tenant, text
	}
	namespace := Namespace{Tenant: tenant, Project: project}
	if err := namespace.Validate(); err != nil {
		return Namespace{}, err
	}
	return namespace, nil
}

// Validate refuses a namespace that a user may not name.
func (n Namespace) Validate() error {
	if err := ValidateName("tenant", n.Tenant); err != nil {
		return err
	}
	return ValidateName("namespace", n.Project)
}

func (n Namespace) String() string { return n.Tenant + "/" + n.Project }

// MarshalText writes tenant/namespace.
func (n Namespace) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText is ParseNamespace.
func (n *Namespace) UnmarshalText(text []byte) (err error) {
	*n, err = ParseNamespace(string(text))
	return err
}

// Name returns the full name of a resource in this namespace.
func (n Namespace) Name(local string) Name { return Name{Namespace: n, Local: local} }

// Name is the full name of a resource: tenant/namespace/name.
type Name struct {
	Namespace Namespace
	Local     string
}

// ParseName reads tenant/namespace/name, or a bare name, which then lives in the given namespace.
func ParseName(text string, namespace Namespace) (Name, error) {
	name := namespace.Name(text)
	if strings.Contains(text, "/") {
		if err := name.UnmarshalText([]byte(text)); err != nil {
			return Name{}, err
		}
	}
	if err := name.Validate(); err != nil {
		return Name{}, err
	}
	return name, nil
}

// Validate refuses a name that a user may not give.
func (n Name) Validate() error {
	if err := n.Namespace.Validate(); err != nil {
		return err
	}
	return ValidateName("name", n.Local)
}

func (n Name) String() string { return n.Namespace.String() + "/" + n.Local }

// MarshalText writes tenant/namespace/name.
func (n Name) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads tenant/namespace/name. Unlike ParseName, it takes the names of Weir's internal topics.
func (n *Name) UnmarshalText(text []byte) error {
	parts := strings.SplitN(string(text), "/", 3)
	if len(parts) != 3 || strings.Trim(parts[0], ".") == "" { // the second is a path, given by mistake
		return fault.Invalid.Errorf("%.80q is not a name: write NAME or TENANT/NAMESPACE/NAME", text)
	}
	*n = Namespace{Tenant: parts[0], Project: parts[1]}.Name(parts[2])
	return nil
}

// ValidateName checks one part of a name. What says which part, for the error.
func ValidateName(what, name string) error {
	if name == "" {
		return fault.Invalid.Errorf("the %s is empty", what)
	}
	if len(name) > MaxNameLength {
		return fault.Invalid.Errorf("the %s %.40q... is longer than %d bytes", what, name, MaxNameLength)
	}
	for i, c := range name {
		word := c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !word && (i == 0 || !strings.ContainsRune("-.=:", c)) {
			return fault.Invalid.Errorf("the %s %q cannot have %q there: use A-Z, a-z, 0-9 and _, "+
				"and after the first character also - . = :", what, name, c)
		}
	}
	return nil
}
