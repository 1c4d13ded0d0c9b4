package spec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"

	"weir/internal/fault"
)

// maxOwnerNameLength leaves room for the names of the topics that are named after a pipeline or a table.
const maxOwnerNameLength = 200

// Manifest is a resource and where each of its fields was written.
type Manifest struct {
	Resource *Resource
	file     string
	lines    map[string]int
}

// Locate gives an error its file and line: that of the field that it blames, or else of the resource's name.
func (m Manifest) Locate(err error) error {
	path := "metadata.name"
	if field, ok := errors.AsType[*FieldError](err); ok {
		path = field.Path
	}
	for path != "" && m.lines[path] == 0 { // a field that was left out is blamed on its parent
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
	return &LineError{File: m.file, Line: m.lines[path], Err: err}
}

// ParseManifests reads files of one or more documents, each a manifest or a list of manifests. A resource that names
// no namespace goes in the given one, and one that names another is refused; the zero Namespace allows any and stands
// for the default. The error joins a *LineError for each mistake.
func ParseManifests(files []File, namespace Namespace) ([]Manifest, error) {
	d := newDecoder()
	var manifests []Manifest
	declared := map[string]Manifest{}
	for _, file := range files {
		for _, root := range flatten(d.documents(file)) {
			manifest, ok := d.manifest(root, namespace)
			if !ok {
				continue
			}
			id := fmt.Sprint(manifest.Resource.Kind.Lower(), " ", manifest.Resource.Name)
			if first, repeated := declared[id]; repeated {
				d.failf(d.lines["metadata.name"], "", "%s is declared twice; the first is at %s:%d",
					id, first.file, first.lines["metadata.name"])
			}
			manifests, declared[id] = append(manifests, manifest), manifest
		}
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	if len(manifests) == 0 {
		return nil, fault.Invalid.Errorf("found no manifest: one starts with apiVersion: %s", APIVersion)
	}
	return manifests, nil
}

func flatten(roots []*yaml.Node) (manifests []*yaml.Node) {
	for _, root := range roots {
		if root.Kind == yaml.SequenceNode {
			manifests = append(manifests, root.Content...)
		} else {
			manifests = append(manifests, root)
		}
	}
	return manifests
}

// envelope is what all kinds share. The server's own fields are passed over, so that its output applies again.
type envelope struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   entry  `json:"metadata"`
	Spec       entry  `json:"spec,omitzero"`
	Status     entry  `json:"status,omitzero"`
}

type writtenMetadata struct {
	Name      string    `json:"name"`
	Namespace Namespace `json:"namespace,omitzero"`
	UID       entry     `json:"uid,omitzero"`
	Version   entry     `json:"version,omitzero"`
	Created   entry     `json:"created,omitzero"`
}

func (writtenMetadata) UnbuiltFields() []string { return []string{"labels", "annotations"} }

func (d *decoder) manifest(root *yaml.Node, namespace Namespace) (Manifest, bool) {
	d.lines = map[string]int{}
	before := len(d.errors)
	var written envelope
	d.decode(entry{line: root.Line, value: resolve(root)}, "", reflect.ValueOf(&written).Elem())
	if len(d.errors) > before {
		return Manifest{}, false
	}
	if written.APIVersion != APIVersion {
		d.failf(d.lines["apiVersion"], "apiVersion", "%.60q is not supported; write %s", written.APIVersion, APIVersion)
		return Manifest{}, false
	}
	kind, err := ParseKind(written.Kind)
	if err != nil {
		d.fail(d.lines["kind"], "kind", err)
		return Manifest{}, false
	}
	resource := &Resource{Kind: kind, Name: d.name(written.Metadata, kind, namespace), Spec: kind.newSpec()}
	if written.Spec.value == nil {
		written.Spec = entry{line: root.Line, value: &yaml.Node{Kind: yaml.MappingNode}}
	}
	d.decode(written.Spec, "spec", reflect.ValueOf(resource.Spec).Elem())
	return Manifest{Resource: resource, file: d.file, lines: d.lines}, len(d.errors) == before
}

func (d *decoder) name(e entry, kind Kind, namespace Namespace) Name {
	before := len(d.errors)
	var written writtenMetadata
	d.decode(e, "metadata", reflect.ValueOf(&written).Elem())
	if len(d.errors) > before {
		return Name{}
	}
	if err := ValidateName("name", written.Name); err != nil {
		d.fail(d.lines["metadata.name"], "metadata.name", err)
	} else if kind != KindTopic && len(written.Name) > maxOwnerNameLength {
		d.failf(d.lines["metadata.name"], "metadata.name", "a %s's name has at most %d bytes", kind.Lower(), maxOwnerNameLength)
	}
	var unset Namespace
	if written.Namespace != unset && namespace != unset && written.Namespace != namespace {
		d.failf(d.lines["metadata.namespace"], "metadata.namespace",
			"%s is not the namespace that was asked for, %s; leave out one of them", written.Namespace, namespace)
	}
	return cmp.Or(written.Namespace, namespace, DefaultNamespace).Name(written.Name)
}
