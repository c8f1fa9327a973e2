package dockerrig

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/reaper/reaper/internal/test/rig"
)

// Image holds BusyBox and a /tmp. Its default command sleeps, and `docker stop` kills it at once.
const Image = "busybox:local"

var staticBusybox = sync.OnceValues(func() ([]byte, error) {
	errMissing := errors.New("a static busybox on PATH (Debian's busybox-static)")
	found, _ := shell("command -v busybox").Output()
	program, err := os.ReadFile(strings.TrimSpace(string(found)))
	if err != nil {
		return nil, errMissing
	}
	parsed, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, errMissing
	}
	return program, nil
})

func (e *Engine) importBusybox() error {
	archive, err := savedImage()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	progress, err := e.Client.ImageLoad(ctx, archive)
	if err != nil {
		return err
	}
	defer progress.Close()
	if _, err := io.Copy(io.Discard, progress); err != nil {
		return err
	}
	_, err = e.Client.ImageInspect(ctx, Image)
	return err
}

// savedImage returns Image as `docker save` would write it.
func savedImage() (io.Reader, error) {
	layer, err := busyboxLayer()
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, `{"os":"linux","architecture":%q,"created":"2020-01-01T00:00:00Z","history":[{}],
		"config":{"Cmd":["sleep","86400"],"Env":["PATH=/bin"],"StopSignal":"SIGKILL"},
		"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, Image)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range map[string][]byte{"layer.tar": layer, "config.json": config, "manifest.json": manifest} {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = w.Write(content)
	}
	return &archive, w.Close()
}

func busyboxLayer() ([]byte, error) {
	program, err := staticBusybox()
	if err != nil {
		return nil, err
	}
	applets, err := shell("busybox --list").Output()
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	// A tar.Writer keeps its first error for Close.
	_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777})
	_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755})
	_ = w.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))})
	_, _ = w.Write(program)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777})
		}
	}
	err = w.Close()
	return archive.Bytes(), err
}
