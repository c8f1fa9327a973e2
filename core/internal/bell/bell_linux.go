package bell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/reaper/reaper/core/ledger"
)

const (
	// mostWaiting bounds the rings that are being answered, since anyone can ring.
	mostWaiting = 256
	// recheckMillis is how often one that waits makes sure that the listener is still there.
	recheckMillis = 50
)

// address is abstract, so it outlasts the cache folder and leaves nothing behind.
func address(id ledger.RunID) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@reaper/%d/%.64s", os.Geteuid(), id)}
}

func socket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

func listenFar(id ledger.RunID, hear func(Tone), act func()) (catchUp, stop func()) {
	fd, err := socket()
	if err != nil {
		return func() {}, func() {}
	}
	_ = unix.Bind(fd, address(id)) // If another listens, this one hears nothing.
	rings := os.NewFile(uintptr(fd), "bell")
	raw, _ := rings.SyscallConn() // It fails only for a nil file.
	var answering errgroup.Group
	answering.SetLimit(mostWaiting)
	answer := func(waiter unix.Sockaddr) error {
		act()
		return raw.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), []byte{0}, 0, waiter) })
	}
	var hearing sync.Mutex
	drain := func(fd uintptr) {
		hearing.Lock()
		defer hearing.Unlock()
		var tone [1]byte
		for {
			_, from, err := unix.Recvfrom(int(fd), tone[:], 0)
			if err != nil {
				return
			}
			// Only one that waits has an address.
			if hear(Tone(tone[0])); from != nil {
				answering.TryGo(func() error { return answer(from) })
			}
		}
	}
	go func() {
		_ = raw.Read(func(fd uintptr) bool {
			drain(fd)
			return false
		})
	}()
	return func() { _ = raw.Control(drain) }, func() { _ = rings.Close() }
}

func awaitFar(ctx context.Context, id ledger.RunID, tone Tone) bool {
	fd, err := socket()
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	if unix.Bind(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("@reaper-answer/%d/%s", os.Getpid(), rand.Text())}) != nil {
		return false
	}
	for rung := false; unix.Connect(fd, address(id)) == nil; {
		rung = rung || unix.Send(fd, []byte{byte(tone)}, 0) == nil // Its queue may be full.
		if answered, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, recheckMillis); answered > 0 || ctx.Err() != nil {
			return answered > 0
		}
	}
	return false
}

func ringFar(id ledger.RunID, tone Tone) bool {
	fd, err := socket()
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.Sendto(fd, []byte{byte(tone)}, 0, address(id))
	return err == nil || errors.Is(err, unix.EAGAIN)
}
