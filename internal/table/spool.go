package table

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"sync"

	"weir/internal/fault"
	"weir/internal/format"
	"weir/internal/store"
)

const spoolBufferSize = 256 << 10

// A spool holds a load's files end to end in one scratch file, since finding their types takes a pass of its own.
type spool struct {
	fs    store.FS
	path  string
	file  store.File
	files []spooled
	size  int64
}

type spooled struct {
	name         string
	offset, size int64
}

func (s *Service) newSpool() (*spool, error) {
	sp := &spool{fs: s.config.FS, path: filepath.Join(s.config.ScratchDir, "load-"+rand.Text())}
	err := store.MakeDir(sp.fs, s.config.ScratchDir)
	if err == nil {
		sp.file, err = sp.fs.Create(sp.path)
	}
	return sp, sp.explain(err)
}

// fill copies the files in. An upload that breaks off is an error.
func (sp *spool) fill(ctx context.Context, files iter.Seq2[LoadFile, error]) error {
	buffer := bufio.NewWriterSize(sp, spoolBufferSize)
	var offset int64
	for file, err := range files {
		if err != nil {
			return err
		}
		size, err := buffer.ReadFrom(file.Body)
		if err != nil {
			return fmt.Errorf("receiving %s: %w", file.Name, err)
		}
		sp.files = append(sp.files, spooled{name: file.Name, offset: offset, size: size})
		offset += size
	}
	if len(sp.files) == 0 {
		return fault.Invalid.Errorf("a load needs at least one file")
	}
	if err := buffer.Flush(); err != nil {
		return err
	}
	return ctx.Err()
}

// Write adds to the scratch file.
func (sp *spool) Write(p []byte) (int, error) {
	n, err := sp.file.WriteAt(p, sp.size)
	sp.size += int64(n)
	return n, sp.explain(err)
}

func (sp *spool) explain(err error) error {
	if store.IsNoSpace(err) {
		return fault.Full.Errorf("there is no room for the uploaded files in %s; free some, or compress them with gzip", filepath.Dir(sp.path))
	}
	return err
}

// inputs returns the files for one pass. Progress counts the furthest that each has been read.
func (sp *spool) inputs(phase string, progress func(phase string, done, total int64)) []format.Input {
	var mu sync.Mutex
	var done int64
	inputs := make([]format.Input, len(sp.files))
	for i, file := range sp.files {
		var furthest int64
		reached := func(offset int64) {
			mu.Lock()
			defer mu.Unlock()
			if offset > furthest && progress != nil {
				done, furthest = done+offset-furthest, offset
				progress(phase, done, sp.size)
			}
		}
		inputs[i] = format.Input{Name: file.name, Open: func() (io.ReadCloser, error) {
			return io.NopCloser(&watchedReader{source: io.NewSectionReader(sp.file, file.offset, file.size), reached: reached}), nil
		}}
	}
	return inputs
}

type watchedReader struct {
	source  io.Reader
	offset  int64
	reached func(offset int64)
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.offset += int64(n)
	r.reached(r.offset)
	return n, err
}

func (sp *spool) remove() error {
	sp.file.Close()
	return sp.fs.Remove(sp.path)
}
