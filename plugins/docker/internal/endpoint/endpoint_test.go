//go:build !windows

// Nothing here dials: these tests only resolve.
package endpoint

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(t, os.WriteFile(path, []byte(content), 0o600))
}

func contextFile(area, name, file string) string {
	return filepath.Join(configDir(), "contexts", area, fmt.Sprintf("%x", sha256.Sum256([]byte(name))), file)
}

func TestFindFollowsTheDockerCLI(t *testing.T) {
	dir := rig.PinEnv(t)
	write(t, filepath.Join(configDir(), "config.json"), "\ufeff{\r\n\"currentContext\": \"chosen\"\r\n}")
	for name, settings := range map[string]string{
		"chosen": `"Host":"unix:///chosen.sock"`, "far": `"Host":"ssh://me@far:22"`, "secure": `"Host":"tcp://far:2376"`,
		"lax": `"Host":"tcp://far:2376","SkipTLSVerify":true`, "empty": ``,
	} {
		write(t, contextFile("meta", name, "meta.json"), `{"Endpoints":{"docker":{`+settings+`}}}`)
	}
	write(t, contextFile("tls", "secure", "docker/ca.pem"), "")
	usual := []Endpoint{{Scheme: Unix, Path: dir + "/system.sock"}}

	for _, test := range []struct{ env, target, want string }{
		{"", "", "unix:///chosen.sock"},
		{"DOCKER_CONTEXT=far", "", "ssh://me@far:22"},
		{"DOCKER_CONTEXT=default", "", "unix://" + dir + "/system.sock"},
		{"DOCKER_CONTEXT=far DOCKER_HOST=far", "", "tcp://far:2375"},
		{"DOCKER_HOST=tcp://far:1 DOCKER_CERT_PATH=/c", "", "tcp://far:1"},
		{"DOCKER_HOST=tcp://far:1 DOCKER_CERT_PATH=/c DOCKER_TLS=1", "", "tcp://far:1?tls=skip-verify&certs=/c"},
		{"DOCKER_HOST=tcp://far:1 DOCKER_TLS_VERIFY=0", "", "tcp://far:1?tls=verify&certs=" + configDir()},
		{"DOCKER_HOST=unix:///a.sock DOCKER_TLS_VERIFY=1", "", "unix:///a.sock"},
		{"DOCKER_HOST=unix:///a.sock DOCKER_TLS_VERIFY=1", "tcp://far:1", "tcp://far:1"},
		{"DOCKER_HOST=unix:///a.sock", "/b.sock", "unix:///b.sock"},
		{"DOCKER_HOST=unix:///a.sock", "secure", "tcp://far:2376?tls=verify&certs=" + contextFile("tls", "secure", "docker")},
		{"", "lax", "tcp://far:2376?tls=skip-verify"},
		{"", "absent", `there is no Docker context "absent"`},
		{"", "empty", `the Docker context "empty" names no engine`},
		{"DOCKER_HOST=http://far", "", `DOCKER_HOST: "http://far" is not a Docker address`},
	} {
		t.Run(test.env+" "+test.target, func(t *testing.T) {
			t.Setenv("DOCKER_HOST", "")
			for pair := range strings.FieldsSeq(test.env) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			e, err := find(test.target, usual)
			if err == nil && e.String() != test.want || err != nil && !strings.HasPrefix(err.Error(), test.want) {
				t.Errorf("got %s, %v; want %s", e, err, test.want)
			}
		})
	}
}

func TestFindFallsBackToTheFirstSocketThatIsThere(t *testing.T) {
	dir := rig.PinEnv(t)
	t.Setenv("DOCKER_HOST", "")
	usual := []Endpoint{{Scheme: Unix, Path: dir + "/system"}, {Scheme: Unix, Path: dir + "/rootless"}, {Scheme: Unix, Path: dir + "/podman"}}
	for _, want := range []Endpoint{usual[2], usual[1], usual[0]} {
		write(t, want.Path, "")
		if got, err := find("", usual); got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	// A guess could reap a foreign record at the wrong engine.
	write(t, filepath.Join(configDir(), "config.json"), "{")
	if got, err := find("", usual); err == nil || !strings.Contains(err.Error(), "config.json") {
		t.Errorf("a torn config.json gave %s, %v", got, err)
	}
}

func TestAHostSetInsideACaptureWins(t *testing.T) {
	rig.PinEnv(t)
	t.Setenv(EnvCapture, "unix:///capture.sock")
	t.Setenv(EnvEngine, "tcp://real:1")
	for host, want := range map[string]string{"unix:///capture.sock": "tcp://real:1", "unix:///other.sock": "unix:///other.sock"} {
		t.Setenv("DOCKER_HOST", host)
		if got, err := Find(""); got.String() != want {
			t.Errorf("%s: got %s, %v; want %s", host, got, err, want)
		}
	}
}

func TestBadAddressesAreRefusedWithoutTheirSecret(t *testing.T) {
	for _, address := range []string{
		"ssh://me:secret@far", "tcp://me:secret@far", "ftp://me:secret@far", "ssh://", "tcp://far:99999", "tcp://far?tls=maybe", "tcp://far?certs=/c",
	} {
		if e, err := Parse(address); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %s, %v", address, e, err)
		}
	}
}

func TestLocal(t *testing.T) {
	for address, want := range map[string]bool{
		"unix:///a": true, "npipe:////./pipe/a": true, "tcp://:1": true, "tcp://[::1]:1": true, "ssh://localhost": true,
		"tcp://far:1": false, "ssh://192.0.2.1": false,
	} {
		if e, err := Parse(address); err != nil || e.Local() != want {
			t.Errorf("%s: got %t, %v", address, e.Local(), err)
		}
	}
}

// A context that is accepted must be found again from what a run records.
func FuzzContextFile(f *testing.F) {
	rig.PinEnv(f)
	for _, seed := range []string{
		`{"Endpoints":{"docker":{"Host":"tcp://far","SkipTLSVerify":true}}}`, "\ufeff" + `{"endpoints":{"DOCKER":{"host":"ssh://far"}}}`,
		`{"Endpoints":null}`, `{"Endpoints":{"docker":{"Host":7}}}`, "\xff\xfe{\x00}\x00", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, meta string) {
		write(t, contextFile("meta", "fuzzed", "meta.json"), meta)
		first, err := fromContext("fuzzed")
		if err != nil {
			if !strings.Contains(err.Error(), `context "fuzzed"`) {
				t.Errorf("%q: the error does not name the context: %v", meta, err)
			}
			return
		}
		if again, err := find(first.String(), nil); again != first {
			t.Errorf("%q is %#v, and then %#v, %v", meta, first, again, err)
		}
	})
}

func FuzzEndpointReopensTheSamePlace(f *testing.F) {
	for _, seed := range []string{"unix://a b", "far:1/prefix/", "tcp://[::1]?tls=verify&certs=/a%26b", "ssh://a%40b@far:22/a%20b", "npipe://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		first, err := Parse(address)
		if err != nil {
			return
		}
		if again, err := Parse(first.String()); again != first {
			t.Errorf("%q is %#v, and then %#v, %v", address, first, again, err)
		}
	})
}
