//go:build unix

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/html"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/internal/test/world"
	"github.com/reaper/reaper/sdk"
)

// browse returns a page as a real browser has built it.
func browse(t *testing.T, w *world.World, url string) *html.Node {
	browser, err := exec.LookPath("chromium")
	if err != nil {
		rig.Missing(t, "the page is read by chromium, which is not on PATH")
	}
	flags := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --no-proxy-server")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	result := w.Start(w.Command(browser, append(flags, "--user-data-dir="+w.Dir+"/browser", "--dump-dom", url)...)).Wait()
	page, err := html.Parse(strings.NewReader(result.Stdout))
	if err != nil || result.Code != 0 {
		t.Fatalf("%v: %+v", err, result)
	}
	return page
}

func textOf(node *html.Node) (text string) {
	for n := range node.Descendants() {
		if n.Type == html.TextNode {
			text += strings.TrimSpace(n.Data) + "|"
		}
	}
	return text
}

func TestThePageShowsWhatLeaksAndNamesStayText(t *testing.T) {
	t.Parallel()
	const hostile = `<img src=x onerror="document.title='owned'"></td><script>document.write(1)</script>`
	w := world.New(t, "process")
	files := w.Files("files")
	server := startServer(t, w, "-b", "process")
	for _, name := range []string{"rarely", hostile, hostile, hostile} {
		job := w.Start(w.Command("reaper", "run", "--name", name, "--", "sh", "-c", "echo up; exec sleep 600", "hunter2"))
		job.Await("the job is at work", func() bool { return job.Output().Stdout != "" })
		server.Signal(syscall.SIGSTOP) // So that it is the watchdog that reaps.
		job.Kill()
		rig.Eventually(t, "the job is reaped", func() bool { return len(w.LedgerFiles()) == 0 })
		server.Signal(syscall.SIGCONT)
	}
	if got := server.metric(`reaper_ledger_removals_total{backend="process",kind="process",reason="owner-dead"}`); got != 4 {
		t.Errorf("the metrics count %v killed processes, want 4", got)
	}
	begin(w, "--name", "live "+hostile)
	stuck := begin(unwatched(w), "--name", "stuck "+hostile)
	stuck.Reaper("track", "-b", "files", "db")
	_, err := files.Put(sdk.Resource{Ref: sdk.Ref{Name: "db"}})
	rig.Check(t, err)
	rig.Check(t, os.Rename(string(files), string(files)+".away"))
	report(t, w, 1, "end", stuck.id)

	sections := map[string]string{}
	for node := range browse(t, w, "http://"+server.address).Descendants() {
		if node.Type == html.ElementNode && slices.Contains([]string{"img", "script", "link", "iframe", "a"}, node.Data) {
			t.Errorf("the page has the element %s", node.Data)
		}
		if node.Data == "section" {
			sections[node.Attr[0].Val] = textOf(node)
		}
	}
	for section, want := range map[string][]string{
		"leaks": {hostile + "|3|3 processes|", "rarely|1|1 process|"}, "stuck": {"stuck " + hostile, "no folder of resources"}, "runs": {"live " + hostile, "running"},
	} {
		if first, second := strings.Index(sections[section], want[0]), strings.Index(sections[section], want[1]); first < 0 || second < first || strings.Contains(sections[section], "hunter2") {
			t.Errorf("the section %s lacks %q: %s", section, want, sections[section])
		}
	}
}

func TestThePageRefusesAForeignHost(t *testing.T) {
	t.Parallel()
	server := startServer(t, world.New(t))
	for host, want := range map[string]int{"localhost:9477": 200, "[::1]:1": 200, server.address: 200, "rebound.invalid": 403, "localhost.invalid:9477": 403} {
		request, err := http.NewRequest(http.MethodGet, "http://"+server.address, nil)
		rig.Check(t, err)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		rig.Check(t, err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("host %s gets %d, want %d", host, response.StatusCode, want)
		}
	}
}
