package docker_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// withBuildx makes the shell's docker and Compose build as they do by default.
const withBuildx = `unset DOCKER_BUILDKIT; mkdir -p $DOCKER_CONFIG/cli-plugins context
	ln -sf $(command -v docker-buildx) $(command -v docker-compose) $DOCKER_CONFIG/cli-plugins; cd context
`

func TestCaptureTakesWhatComposeBuilds(t *testing.T) {
	f, name := shared(t), dockerrig.Name("built")
	dockerrig.NeedClients(t, "docker-buildx", "docker-compose")
	c := f.capture(t, sdk.Image)
	rig.Check(t, os.WriteFile(filepath.Join(c.dir, "compose.yaml"), []byte(`services:
  web: {build: {context: context, labels: [mine=yes]}, network_mode: none}
  kept: {build: {context: context, labels: [reaper.keep=1]}, network_mode: none}
  theirs: {build: context, network_mode: none}
`), 0o600))
	f.direct(t).run(t, `docker tag $IMAGE $1-theirs`, name)
	got := c.run(t, withBuildx+`printf 'FROM %s\nCOPY file /\n' $IMAGE >Dockerfile; echo $1 >file
		docker compose -p $1 up -d --build >&2; docker exec $1-web-1 cat /file`, name)
	if image := f.one(t, sdk.Image, name+"-web"); got != name || image.Labels["mine"] != "yes" {
		t.Errorf("the container holds %q, and its image has the labels %v", got, image.Labels)
	}
	f.wantOwned(t, c.labels, sdk.Image, name+"-web:latest")
	f.wantOwned(t, c.labels, sdk.Sandbox, name+"-web-1", name+"-kept-1", name+"-theirs-1")
}

func TestCaptureTakesOnlyTheBuildKitImagesThatStayInTheEngine(t *testing.T) {
	f, name := shared(t), dockerrig.Name("buildx")
	dockerrig.NeedClients(t, "docker-buildx", "docker-compose")
	c := f.capture(t, sdk.Image)
	got := c.run(t, withBuildx+`printf 'FROM %s\nCOPY file /\n' $IMAGE >Dockerfile; echo $1 >file
		docker build -q -t $1 -t $1:too . >&2
		printf 'FROM scratch\nCOPY file /\n' >Dockerfile; docker build -q -o ../out . >&2; cat ../out/file
		echo 'COPY absent /' >>Dockerfile; ! docker build -q . 2>&1`, name)
	if !strings.HasPrefix(got, name) || !strings.Contains(got, `"/absent"`) {
		t.Errorf("an export and a failed build printed:\n%s", got)
	}
	f.direct(t).run(t, withBuildx+`printf 'FROM %s\nENV mine=1\n' $1 | docker build -q -t $1-heir -`, name)
	f.wantOwned(t, c.labels, sdk.Image, name+":latest", name+":too")
}

func TestCaptureSpeaksHTTP2(t *testing.T) {
	f, name := shared(t), dockerrig.Name("h2")
	c := f.capture(t)
	transport := dialer(t, c.Env["DOCKER_HOST"]).Transport()
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
	for _, call := range []struct{ method, path, body string }{
		{http.MethodPost, "/containers/create?name=" + name, "{" + image + "}"},
		{http.MethodGet, "/containers/" + name + "/archive?path=/tmp", ""},
	} {
		req, err := http.NewRequestWithContext(t.Context(), call.method, "http://docker"+call.path, strings.NewReader(call.body))
		rig.Check(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := transport.RoundTrip(req)
		rig.Check(t, err)
		if _ = resp.Body.Close(); resp.StatusCode/100 != 2 {
			t.Errorf("%s: %s", call.path, resp.Status)
		}
	}
	f.wantOwned(t, c.labels, sdk.Sandbox, name)

	conn, err := grpc.NewClient(c.Env["DOCKER_HOST"], grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Check(t, err)
	defer conn.Close()
	var workers emptypb.Empty
	if err := conn.Invoke(t.Context(), "/moby.buildkit.v1.Control/ListWorkers", &emptypb.Empty{}, &workers); err != nil || proto.Size(&workers) == 0 {
		t.Errorf("BuildKit lists no worker: %v", err)
	}
	if err := conn.Invoke(t.Context(), "/moby.buildkit.v1.Control/Absent", &emptypb.Empty{}, &workers); status.Code(err) != codes.Unimplemented {
		t.Errorf("a call that the engine lacks gave %v", err)
	}
}
