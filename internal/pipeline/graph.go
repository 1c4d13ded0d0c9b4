package pipeline

import (
	"fmt"
	"slices"

	"weir/internal/fault"
	"weir/internal/spec"
)

// vertex is a vertex of a checked graph, which is a tree with the source at its root.
type vertex struct {
	*spec.Vertex
	path   string // in the manifest
	input  *vertex
	next   []*vertex
	onPath bool
}

func blame(path, format string, args ...any) error {
	return &spec.FieldError{Path: path, Err: fault.Invalid.Errorf(format, args...)}
}

// checkGraph returns the source, from which every other vertex can be reached in exactly one way.
func checkGraph(pipeline *spec.Pipeline) (*vertex, error) {
	var source *vertex
	var names []string
	vertices := make([]*vertex, len(pipeline.Vertices))
	for i := range vertices {
		v := &vertex{Vertex: &pipeline.Vertices[i], path: fmt.Sprintf("spec.vertices[%d]", i)}
		if err := v.checkRole(); err != nil {
			return nil, err
		}
		switch {
		case slices.Contains(names, v.Name):
			return nil, blame(v.path+".name", "two vertices are named %q", v.Name)
		case v.Source != nil && source != nil:
			return nil, blame(v.path+".source", "vertex %q is a second source; several sources are not supported yet", v.Name)
		case v.Source != nil:
			source = v
		}
		vertices[i], names = v, append(names, v.Name)
	}
	if source == nil {
		return nil, blame("spec.vertices", "a pipeline needs a source")
	}
	for i, edge := range pipeline.Edges {
		if err := connect(edge, fmt.Sprintf("spec.edges[%d]", i), vertices, names); err != nil {
			return nil, err
		}
	}
	source.walk(func(v *vertex) { v.onPath = true })
	for _, v := range vertices {
		if !v.onPath {
			return nil, blame(v.path+".name", "no edges lead from the source to vertex %q", v.Name)
		}
		if v.Sink == nil && len(v.next) == 0 {
			return nil, blame(v.path+".name", "no edge leaves vertex %q, so its results would go nowhere", v.Name)
		}
	}
	return source, nil
}

func (v *vertex) checkRole() error {
	if err := spec.ValidateName("vertex name", v.Name); err != nil {
		return &spec.FieldError{Path: v.path + ".name", Err: err}
	}
	roles := 0
	for _, has := range []bool{v.Source != nil, v.UDF != nil, v.Sink != nil} {
		if has {
			roles++
		}
	}
	switch {
	case roles != 1:
		return blame(v.path+".name", "vertex %q must have exactly one of source, udf and sink", v.Name)
	case v.Source != nil && v.Source.Topic == nil:
		return blame(v.path+".source", "vertex %q needs a topic to read", v.Name)
	case v.Sink != nil && v.Sink.Topic == nil:
		return blame(v.path+".sink", "vertex %q needs a topic to write", v.Name)
	case v.UDF != nil && v.UDF.SQL == "":
		return blame(v.path+".udf", "vertex %q needs sql", v.Name)
	}
	if topic, path := v.topic(); v.UDF == nil {
		if err := spec.ValidateName("topic name", topic); err != nil {
			return &spec.FieldError{Path: path, Err: err}
		}
	}
	return nil
}

// topic returns the topic that a source or sink names, and where it does.
func (v *vertex) topic() (name, path string) {
	switch {
	case v.Source != nil:
		return v.Source.Topic.Name, v.path + ".source.topic.name"
	case v.Sink != nil:
		return v.Sink.Topic.Name, v.path + ".sink.topic.name"
	}
	return "", ""
}

func connect(edge spec.Edge, path string, vertices []*vertex, names []string) error {
	from, to := slices.Index(names, edge.From), slices.Index(names, edge.To)
	switch {
	case from < 0:
		return blame(path+".from", "there is no vertex %q%s", edge.From, fault.Suggest(edge.From, names))
	case to < 0:
		return blame(path+".to", "there is no vertex %q%s", edge.To, fault.Suggest(edge.To, names))
	case vertices[from].Sink != nil:
		return blame(path+".from", "no edge can leave the sink %q", edge.From)
	case vertices[to].Source != nil:
		return blame(path+".to", "no edge can enter the source %q", edge.To)
	case vertices[to].input != nil:
		return blame(path+".to", "a second edge enters vertex %q; joins and cycles are not supported yet", edge.To)
	}
	vertices[to].input = vertices[from]
	vertices[from].next = append(vertices[from].next, vertices[to])
	return nil
}

// walk visits a vertex and all that are downstream of it.
func (v *vertex) walk(visit func(*vertex)) {
	visit(v)
	for _, next := range v.next {
		next.walk(visit)
	}
}

// sinkTopics lists the topics written downstream of a vertex.
func (v *vertex) sinkTopics() (topics []string) {
	v.walk(func(v *vertex) {
		if v.Sink != nil {
			topics = append(topics, v.Sink.Topic.Name)
		}
	})
	return topics
}
