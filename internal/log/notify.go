package log

import "sync"

// Notify sends on wake, without blocking, whenever a log grows or is dropped, after a replay, and when the shard stops.
func (s *Shard) Notify(log ID, wake chan<- struct{}) (stop func()) { return s.watchers.add(log, wake) }

type watchers struct {
	mu    sync.Mutex
	byLog map[ID][]*watcher
}

type watcher struct {
	wake  chan<- struct{}
	index int // in its log's list
}

func (ws *watchers) add(log ID, wake chan<- struct{}) (stop func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byLog == nil {
		ws.byLog = map[ID][]*watcher{}
	}
	w := &watcher{wake: wake, index: len(ws.byLog[log])}
	ws.byLog[log] = append(ws.byLog[log], w)
	return sync.OnceFunc(func() { ws.remove(log, w) })
}

func (ws *watchers) remove(log ID, w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	list := ws.byLog[log]
	last := len(list) - 1
	list[last].index = w.index
	list[w.index], list[last] = list[last], nil
	if ws.byLog[log] = list[:last]; last == 0 {
		delete(ws.byLog, log)
	}
}

func (ws *watchers) wake(logs []ID) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, log := range logs {
		for _, w := range ws.byLog[log] {
			poke(w.wake)
		}
	}
}

func (ws *watchers) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, list := range ws.byLog {
		for _, w := range list {
			poke(w.wake)
		}
	}
}
