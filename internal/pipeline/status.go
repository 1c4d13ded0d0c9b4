package pipeline

import (
	"context"

	"weir/internal/broker/rows"
	"weir/internal/spec"
)

const mostWindowsShown = 10

// Status is how a pipeline is doing.
type Status struct {
	Phase string `json:"phase"` // Starting, Running, Retrying or Paused
	Error string `json:"error,omitempty"`
	// Read and Backlog count the source's messages; Written and Undelivered, the results.
	Read        uint64 `json:"read"`
	Backlog     uint64 `json:"backlog"`
	Written     uint64 `json:"written"`
	Undelivered uint64 `json:"undelivered"`
	Watermark   string `json:"watermark,omitempty"`
	OpenWindows int    `json:"openWindows"`
	// Windows lists the earliest of each vertex.
	Windows     []WindowStatus        `json:"windows,omitempty"`
	DeadLetters rows.DeadLetterStatus `json:"deadLetters"`
}

// WindowStatus is an open window and what it waits for.
type WindowStatus struct {
	Vertex   string `json:"vertex"`
	Start    string `json:"start"`
	End      string `json:"end"`
	Groups   int    `json:"groups"`
	WaitsFor string `json:"waitsFor"`
}

// Status returns a pipeline's Status.
func (s *Service) Status(ctx context.Context, resource *spec.Resource) (any, error) {
	status := Status{Phase: "Starting"}
	r := s.runner(resource.Name)
	if r == nil {
		return status, nil
	}
	topic, err := s.config.Broker.Topic(ctx, r.sourceName())
	if err != nil {
		return nil, err
	}
	var position uint64
	r.progress.inspect(func(now *standing) { status, position = now.status(), now.head.position })
	if status.Backlog, err = topic.MessagesFrom(ctx, position); err != nil {
		return nil, err
	}
	status.DeadLetters, err = r.deadLetters.Status(ctx)
	return status, err
}

func (s *standing) status() Status {
	status := Status{Phase: "Running", Read: s.head.read, Written: s.head.written, Undelivered: s.undelivered + s.uncommitted}
	if s.err != nil {
		status.Phase, status.Error = "Retrying", s.err.Error()
	} else if s.paused != nil {
		status.Phase, status.Error = "Paused", s.paused.Error()
	}
	if s.head.watermark != noTime {
		status.Watermark = formatTime(s.head.watermark)
	}
	for _, step := range s.machine.windowed {
		status.OpenWindows += step.open.Len()
		shown := 0
		step.open.Scan(func(start int64, w *window) bool {
			end := start + step.length
			status.Windows = append(status.Windows, WindowStatus{
				Vertex: step.vertex, Start: formatTime(start), End: formatTime(end), Groups: w.state.Groups(),
				WaitsFor: "an event dated " + formatTime(end+s.machine.watermark.maxDelay) + " or later",
			})
			shown++
			return shown < mostWindowsShown
		})
	}
	return status
}
