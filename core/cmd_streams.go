package core

import (
	"cmp"
	"io"
	"os"
	"reflect"
	"slices"

	"github.com/reaper/reaper/internal/contain"
	"github.com/reaper/reaper/internal/pump"
)

var errStreamTaken = invalid("the command's stream is set already, or the command has been started")

// streams is what a Cmd has opened for its tree.
type streams struct {
	// theirs are closed once the tree has its own copies, and ours once it is gone.
	theirs, ours []*os.File
	pumps        []*pump.Pump
	// unreadable holds Stdin's error, if it has had one.
	unreadable chan error
}

// StdinPipe returns a pipe to the command's standard input. It is closed when the tree is gone.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.started {
		return nil, errStreamTaken
	}
	theirs, ours, err := c.streams.inputPipe()
	if err != nil {
		return nil, err
	}
	c.Stdin = theirs
	return ours, nil
}

// StdoutPipe returns a pipe from the command's standard output. Unlike [exec.Cmd.StdoutPipe], it
// can still be read after Wait, and is the caller's to close.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is StdoutPipe for standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(output *io.Writer) (io.ReadCloser, error) {
	if *output != nil || c.started {
		return nil, errStreamTaken
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	*output, c.streams.theirs = writer, append(c.streams.theirs, writer)
	return reader, nil
}

// connect gives the command a file for each stream.
func (c *Cmd) connect(command *contain.Command, activity *pump.Activity) (err error) {
	if command.Stdin, err = c.streams.input(c.Stdin); err != nil {
		return err
	}
	if command.Stdout, err = c.streams.output(c.Stdout, activity); err != nil {
		return err
	}
	// One pipe for both keeps their order.
	if _, direct := c.Stdout.(*os.File); (!direct || activity != nil) && sameWriter(c.Stdout, c.Stderr) {
		command.Stderr = command.Stdout
		return nil
	}
	command.Stderr, err = c.streams.output(c.Stderr, activity)
	return err
}

func sameWriter(a, b io.Writer) bool {
	fileA, _ := a.(*os.File)
	fileB, _ := b.(*os.File)
	if fileA != nil && fileB != nil && fileA != fileB {
		return pump.SameDestination(fileA, fileB)
	}
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

func (s *streams) inputPipe() (theirs, ours *os.File, err error) {
	if theirs, ours, err = os.Pipe(); err == nil {
		s.theirs, s.ours = append(s.theirs, theirs), append(s.ours, ours)
	}
	return theirs, ours, err
}

func (s *streams) input(from io.Reader) (*os.File, error) {
	if file, direct := from.(*os.File); direct || from == nil {
		return file, nil
	}
	theirs, ours, err := s.inputPipe()
	if err != nil {
		return nil, err
	}
	s.unreadable = make(chan error, 1)
	// Nobody waits for this: a reader may block for ever.
	go func() {
		defer ours.Close()
		_, _ = io.Copy(ours, watchedReader{from, s.unreadable}) // A command need not read it all.
	}()
	return theirs, nil
}

// watchedReader tells a reader's failure from the writer's.
type watchedReader struct {
	reader io.Reader
	failed chan<- error
}

func (r watchedReader) Read(p []byte) (int, error) {
	n, err := r.reader.Read(p)
	if err != nil && err != io.EOF {
		r.failed <- err
	}
	return n, err
}

func (s *streams) output(to io.Writer, activity *pump.Activity) (*os.File, error) {
	file, direct := to.(*os.File)
	if activity == nil && (direct || to == nil) {
		return file, nil
	}
	if i := slices.Index(s.theirs, file); i >= 0 {
		s.theirs, s.ours = slices.Delete(s.theirs, i, i+1), append(s.ours, file)
	}
	if to == nil {
		to = io.Discard
	}
	if activity != nil {
		to = activity.Watch(to)
	}
	p, err := pump.Like(file, to)
	if err != nil {
		return nil, err
	}
	s.theirs, s.pumps = append(s.theirs, p.Input), append(s.pumps, p)
	return p.Input, nil
}

func (s *streams) handedOver() {
	closeAll(s.theirs)
	s.theirs = nil
}

// finish copies the rest of the output, and returns the first failure to copy.
func (s *streams) finish() (err error) {
	s.handedOver()
	for _, p := range s.pumps {
		err = cmp.Or(err, p.Finish())
	}
	closeAll(s.ours)
	select {
	case readErr := <-s.unreadable:
		return cmp.Or(err, readErr)
	default:
		return err
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // Pipes hold nothing back.
	}
}
