package docker_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/reaper/reaper/internal/test/dockerrig"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

// startPodman returns a Podman service that lives in namespaces of its own until the test ends, or dies.
func startPodman(t *testing.T) *dockerrig.Engine {
	t.Helper()
	dockerrig.NeedClients(t, "podman")
	dir := rig.TempDir(t)
	service := exec.Command("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "sh", "-ec", `
		for dir in /run /var/lib /dev/shm; do mount -t tmpfs tmpfs $dir; done
		# Version 5 has only netavark, and Debian 12's version 4 comes with CNI.
		network=netavark; podman --version | grep -qv ' 4\.' || network=cni
		printf '[network]\nnetwork_backend="%s"\nnetwork_config_dir="/run/networks"\n' $network >/run/containers.conf
		printf '[engine]\nhelper_binaries_dir=["%s/../lib/podman"]\n' "$(dirname "$(realpath "$(command -v podman)")")" >>/run/containers.conf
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
	own := f.direct(t).run(t, volumeAt+`docker create --network none --name lender -v /lent $IMAGE >/dev/null
		docker create --network none --name borrower --volumes-from lender -v /own $IMAGE >/dev/null; at borrower /own`)
	wantNames(t, "the borrower's parts", f.ties(t, "borrower").Parts, own)
	f.remove(t, sdk.Sandbox, "borrower")
	f.remove(t, sdk.Volume, own)
	f.remove(t, sdk.Sandbox, "lender")

	f.direct(t).run(t, `docker create --network none --name host $IMAGE
		for guest in between member after; do docker create --network container:host --name $guest $IMAGE; done`)
	wantNames(t, "the host's users", f.usersIn(t, "host", f.refs(t, "member", "host")), "between", "member", "after")
	for _, name := range []string{"after", "member", "between", "host"} {
		f.remove(t, sdk.Sandbox, name)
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
	tag := f.direct(t).run(t, `docker image inspect -f '{{index .RepoTags 0}}' $IMAGE`) // It depends on the archive's format.
	if image := f.one(t, sdk.Image, tag); len(image.UsedBy) != 1 || image.UsedBy[0].Name != "bystander" {
		t.Errorf("the image is used by %v", image.UsedBy)
	}
}
