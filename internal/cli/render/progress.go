package render

import (
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"weir/internal/gateway/api"
)

// Progress is a bar that starts again with each phase. It is safe for concurrent use.
type Progress struct {
	mu    sync.Mutex
	out   io.Writer
	shown api.Progress
	bar   *progressbar.ProgressBar
}

// NewProgress returns a bar that draws on a terminal.
func NewProgress(terminal io.Writer) *Progress { return &Progress{out: terminal} }

// Show moves the bar. A total that is not positive is unknown.
func (p *Progress) Show(now api.Progress) {
	const width, redrawInterval = 30, 50 * time.Millisecond
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Total <= 0 {
		now.Total = -1
	}
	if p.bar == nil || now.Phase != p.shown.Phase || now.Total != p.shown.Total || now.Done < p.shown.Done {
		p.clear()
		p.bar = progressbar.NewOptions64(now.Total,
			progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(Line(now.Phase)), progressbar.OptionShowBytes(true),
			progressbar.OptionSetWidth(width), progressbar.OptionThrottle(redrawInterval), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetRenderBlankState(true))
	}
	p.shown = now
	_ = p.bar.Set64(now.Done) // a bar that cannot be drawn is no reason to stop
}

// Clear erases the bar.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
