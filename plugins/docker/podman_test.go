package docker_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/dockerrig"
	"github.com/reaper/reaper/sdk"
)

// startPodman returns a Podman service that lives in namespaces of its own until the test ends, or dies.
func startPodman(t *testing.T) *dockerrig.Engine {
	t.Helper()
	dockerrig.NeedClients(t, "podman")
	dir := rig.TempDir(t)
	service := exec.Command("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "sh", "-ec", `
		for dir in /run /var/lib /dev/shm; do mount -t tmpfs tmpfs $dir; done
		printf '[network]\nnetwork_backend="cni"\nnetwork_config_dir="/run/cni"\n' >/run/containers.conf
		CONTAINERS_CONF=/run/containers.conf podman --storage-driver vfs --cgroup-manager cgroupfs --runtime runc \
			--events-backend none system service --time 0 "$0" &
		cat`, "unix://"+dir+"/podman.sock")
	service.Env = rig.Env(dir)
	alive, err := service.StdinPipe()
	rig.Check(t, err)
	rig.Check(t, service.Start())
	t.Cleanup(func() {
		_ = alive.Close()
		_ = service.Wait()
	})
	engine := &dockerrig.Engine{Host: "unix://" + dir + "/podman.sock"}
	engine.Client, err = client.New(client.WithHost(engine.Host))
	rig.Check(t, err)
	rig.Eventually(t, "Podman answers", func() bool {
		_, err := engine.Client.Ping(t.Context(), client.PingOptions{NegotiateAPIVersion: true})
		return err == nil
	})
	return engine
}

func TestPodman(t *testing.T) {
	docker, engine := shared(t), startPodman(t)
	f := open(t, engine, engine.Host)
	c := f.capture(t, sdk.Volume)
	if f.description.Identity != "" || !strings.HasSuffix(c.socket, "/podman.sock") {
		t.Errorf("the identity is %q, and the capture socket %s", f.description.Identity, c.socket)
	}
	f.direct(t).run(t, `docker -H $1 save $IMAGE | docker load; docker create --network none --name bystander $IMAGE`, docker.Host)
	c.run(t, `docker network create --internal ours; docker create --name ours --network ours -v ours:/data $IMAGE`)
	for _, kind := range []sdk.Kind{sdk.Network, sdk.Volume} {
		if users := f.one(t, kind, "ours").UsedBy; len(users) != 1 {
			t.Errorf("the %s is used by %v", kind, users)
		}
	}
	for _, kind := range []sdk.Kind{sdk.Sandbox, sdk.Network, sdk.Volume} {
		f.wantOwned(t, c.labels, kind, "ours")
		ref := f.one(t, kind, "ours").Ref
		rig.Check(t, f.backend.RemoveByName(t.Context(), ref))
		f.wantClass(t, f.backend.RemoveByName(t.Context(), ref), sdk.Gone)
	}
	if left := f.direct(t).run(t, `docker ps -a; docker volume ls; ! docker network inspect ours >/dev/null`); strings.Contains(left, "ours") {
		t.Errorf("Podman still has:\n%s", left)
	}
	if image := f.one(t, sdk.Image, "localhost/"+dockerrig.Image); len(image.UsedBy) != 1 || image.UsedBy[0].Name != "bystander" {
		t.Errorf("the image is used by %v", image.UsedBy)
	}
}
