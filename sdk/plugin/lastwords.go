package plugin

import (
	"bytes"
	"io"
	"strings"
	"sync"
)

const lastWordsSize = 400

// lastWords passes a plugin's standard error on, and keeps what best explains its death: the start
// of a Go panic, or else the end of the output.
type lastWords struct {
	stderr io.Reader
	ended  chan struct{}
	end    func()

	mu       sync.Mutex
	text     []byte
	panicked bool
}

func newLastWords(stderr io.Reader) *lastWords {
	ended := make(chan struct{})
	return &lastWords{stderr: stderr, ended: ended, end: sync.OnceFunc(func() { close(ended) })}
}

func (w *lastWords) Read(p []byte) (int, error) {
	n, err := w.stderr.Read(p)
	w.keep(p[:n])
	if err != nil {
		w.end()
	}
	return n, err
}

func (w *lastWords) keep(p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text = append(w.text, p...)
	if at := bytes.Index(w.text, []byte("\npanic: ")); at >= 0 && !w.panicked {
		w.text, w.panicked = w.text[at:], true
	}
	if w.panicked {
		w.text = w.text[:min(len(w.text), lastWordsSize)]
	} else {
		w.text = w.text[max(0, len(w.text)-lastWordsSize):]
	}
}

func (w *lastWords) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	words, _, _ := strings.Cut(string(w.text), "\n\ngoroutine ")
	return strings.TrimSpace(words)
}
