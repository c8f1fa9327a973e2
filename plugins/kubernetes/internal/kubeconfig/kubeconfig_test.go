package kubeconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reaper/reaper/internal/test/rig"
)

const contexts = `apiVersion: v1
kind: Config
clusters:
- {name: east, cluster: {server: "https://me:hunter2@east.invalid:6443/"}}
- {name: west, cluster: {server: "https://west.invalid"}}
users: [{name: me, user: {token: hunter2}}, {name: other, user: {token: hunter2}}]
contexts:
- {name: "ci#1", context: {cluster: east, user: me, namespace: shop}}
- {name: twin, context: {cluster: east, user: me}}
- {name: admin, context: {cluster: east, user: other}}
- {name: west, context: {cluster: west, user: me}}
- {name: broken, context: {cluster: absent, user: me}}
current-context: "ci#1"
`

const east = "https://east.invalid:6443"

func use(t *testing.T, content string) {
	file := filepath.Join(t.TempDir(), "config")
	rig.Check(t, os.WriteFile(file, []byte(content), 0o600))
	t.Setenv("KUBECONFIG", file)
}

func find(t *testing.T, target, source string) Context {
	t.Helper()
	c, err := Find(target, source)
	rig.Check(t, err)
	return c
}

func TestWhatATargetMeans(t *testing.T) {
	use(t, contexts)
	for target, want := range map[string]string{
		"":                     "ci#1 shop " + east,
		"ci#1":                 "ci#1 shop " + east,
		"west":                 "west default https://west.invalid",
		east:                   "ci#1 shop " + east,
		"https://west.invalid": "west default https://west.invalid",
		east + "#team":         "ci#1 team " + east + "#team",
	} {
		if c := find(t, target, ""); c.Name+" "+c.Namespace+" "+c.Endpoint() != want {
			t.Errorf("%q means %s, %s at %s, want %s", target, c.Name, c.Namespace, c.Endpoint(), want)
		}
	}
}

func TestATargetThatIsNotThereIsNeverAnother(t *testing.T) {
	for _, c := range []struct{ config, target, want string }{
		{contexts, "absent", `no context "absent"`},
		{contexts, "broken", "has no server"},
		{contexts, "https://me:hunter2@north.invalid", "is for https://north.invalid;"},
		{strings.Replace(contexts, `current-context: "ci#1"`, "", 1), "", "no current context"},
		{"", "", "no cluster is configured"},
		{"clusters: [", "", "config"},
	} {
		use(t, c.config)
		if _, err := Find(c.target, ""); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.target, err, c.want)
		}
	}
}

func TestASweepTakesTheRecordedContextOnlyWhileItIsForTheSameServer(t *testing.T) {
	use(t, contexts)
	source, recorded := find(t, "admin", "").Source(), os.Getenv("KUBECONFIG")
	use(t, contexts)
	if c := find(t, east, source); c.Source() != source {
		t.Errorf("it took %s", c.Source())
	}
	rig.Check(t, os.WriteFile(recorded, []byte(strings.ReplaceAll(contexts, "east.invalid", "north.invalid")), 0o600))
	if c := find(t, east, source); c.Server != east || c.Name != "ci#1" {
		t.Errorf("it took %s, at %s", c.Source(), c.Server)
	}
}

func TestAnOverlayHasNoCredentialAndIsSeenThrough(t *testing.T) {
	use(t, contexts)
	outside := find(t, "twin", "")
	overlay, err := outside.Overlay(t.TempDir(), Door{URL: "https://door.invalid", Token: "key"})
	rig.Check(t, err)
	for name, value := range overlay.Env {
		t.Setenv(name, value)
	}
	files := filepath.SplitList(overlay.Env["KUBECONFIG"])
	seen, err := load(files)
	rig.Check(t, err)
	for name, want := range map[string]string{seen.Name: "https://door.invalid", "ci#1": "https://door.invalid", "admin": east, "west": "https://west.invalid"} {
		if got := seen.serverOf(name); got != want {
			t.Errorf("a client's context %q is for %s, want %s", name, got, want)
		}
	}
	if written, err := os.ReadFile(files[0]); err != nil || strings.Contains(string(written), "hunter2") {
		t.Errorf("the overlay is %s: %v", written, err)
	}
	if inside := find(t, "", ""); inside.Source() != outside.Source() || inside.Server != east {
		t.Errorf("a plugin within the capture found %s, at %s", inside.Source(), inside.Server)
	}
	rig.Check(t, overlay.Remove())
}
