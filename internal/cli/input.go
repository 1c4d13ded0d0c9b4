package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/cli/client"
	"weir/internal/fault"
	"weir/internal/format"
	"weir/internal/gateway/api"
)

// openInput opens a file, or standard input for "-", and returns its name for errors.
func openInput(path string) (name string, input *os.File, err error) {
	if path == "-" {
		return "stdin", os.Stdin, nil
	}
	if input, err = os.Open(path); err != nil {
		return "", nil, err
	}
	if info, err := input.Stat(); err == nil && info.IsDir() {
		input.Close()
		return "", nil, fault.Invalid.Errorf("%s is a directory; name the files in it", path)
	}
	return path, input, nil
}

// checkNameGiven refuses a file in place of the topic or table, which would be created under the file's name.
func checkNameGiven(command *cobra.Command, args []string) error {
	if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() && format.IsDataFile(args[0]) {
		return fault.Invalid.Errorf("%s is a file, and a name must come before it\n%w", args[0], errUsage(command))
	}
	return nil
}

// openRecords opens the input of produce. Lines from a pipe are read as they come. CSV is read more than once.
func openRecords(ctx context.Context, path string, options format.Options) (format.Input, io.Closer, error) {
	if info, err := os.Stat(path); path != "-" && (err != nil || info.Mode().IsRegular()) || options.Format == "csv" {
		file, err := openSeekable(ctx, path, func(api.Progress) {})
		return format.Input{Name: file.Name, Open: func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(file.Data, 0, file.Size)), nil
		}}, file, err
	}
	name, pipe, err := openInput(path)
	opened := false
	return format.Input{Name: name, Open: func() (io.ReadCloser, error) {
		if opened {
			return nil, fault.Invalid.Errorf("%s is a pipe; give --format csv or --format json", name)
		}
		opened = true
		return io.NopCloser(pipe), nil
	}}, pipe, err
}

// seekable is input that can be read again from the start.
type seekable struct {
	client.File
	io.Closer
}

// openSeekable opens a file as it is, and copies a pipe or a download to a temporary one.
func openSeekable(ctx context.Context, source string, report func(api.Progress)) (seekable, error) {
	if isWebURL(source) {
		return download(ctx, source, report)
	}
	if strings.Contains(source, "://") {
		return seekable{}, errUnbuilt("a URL that is not http or https")
	}
	name, file, err := openInput(source)
	if err != nil {
		return seekable{}, err
	}
	// Standard input may be a file of which the shell has read a part.
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && file != os.Stdin {
		return seekable{client.File{Name: name, Data: file, Size: info.Size()}, file}, nil
	}
	defer file.Close()
	return spool(name, file, &client.Meter{Progress: api.Progress{Phase: "reading", Total: -1}, Report: report})
}

func download(ctx context.Context, address string, report func(api.Progress)) (seekable, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return seekable{}, err
	}
	name := request.URL.Host + request.URL.Path // a password or a signature is not for the server or for messages
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return seekable{}, fmt.Errorf("cannot download %s: %w", name, failure.Err)
	} else if err != nil {
		return seekable{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return seekable{}, fmt.Errorf("cannot download %s: %s", name, response.Status)
	}
	return spool(name, response.Body, &client.Meter{Progress: api.Progress{Phase: "downloading", Total: response.ContentLength}, Report: report})
}

// spool unlinks its file at once, so that nothing is left however the process ends.
func spool(name string, input io.Reader, meter *client.Meter) (seekable, error) {
	file, err := os.CreateTemp("", "weir-load-")
	if err != nil {
		return seekable{}, fmt.Errorf("cannot keep a copy of %s; set TMPDIR: %w", name, err)
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(file, io.TeeReader(input, meter))
	}
	if err != nil {
		file.Close()
		return seekable{}, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return seekable{client.File{Name: name, Data: file, Size: meter.Done}, file}, nil
}
