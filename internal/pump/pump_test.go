package pump

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// held returns a pump whose pipe stays open after Finish has closed Input.
func held(t *testing.T, to io.Writer) (*Pump, *os.File) {
	source, holder, err := os.Pipe()
	rig.Check(t, err)
	t.Cleanup(func() { _ = holder.Close() })
	return New(source, nil, to), holder
}

func TestFinishKeepsAllThatASlowWriterHasNotTakenYet(t *testing.T) {
	var got bytes.Buffer
	taking := make(chan struct{}, 2)
	pump, holder := held(t, writerFunc(func(p []byte) (int, error) {
		taking <- struct{}{}
		time.Sleep(3 * lull)
		return got.Write(p)
	}))
	_, _ = holder.WriteString("first ")
	<-taking
	_, _ = holder.WriteString("second")
	if err := pump.Finish(); err != nil || got.String() != "first second" {
		t.Errorf("got %q, %v", &got, err)
	}
}

func TestFinishReturnsWhileSomeoneKeepsWriting(t *testing.T) {
	pump, holder := held(t, io.Discard)
	broken := make(chan error)
	go func() {
		for {
			if _, err := holder.Write(make([]byte, 4096)); err != nil {
				broken <- err
				return
			}
		}
	}()
	rig.Check(t, pump.Finish())
	<-broken
}

func TestFailedWriterBreaksThePipe(t *testing.T) {
	full := errors.New("full")
	pump, err := Pipe(writerFunc(func([]byte) (int, error) { return 0, full }))
	rig.Check(t, err)
	rig.Eventually(t, "the pipe is broken", func() bool {
		_, err := pump.Input.WriteString("x")
		return err != nil
	})
	if err := pump.Finish(); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}
