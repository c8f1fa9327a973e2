package plugin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

func TestOnlyItsHostCanCallAPlugin(t *testing.T) {
	t.Parallel()
	var log lockedBuffer
	config := configFor("plugin", rig.TempDir(t))
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Debug, JSONFormat: true})
	client := launch(t, config)
	var listens struct{ Network, Address string }
	rig.Eventually(t, "the plugin logs its address", func() bool {
		for line := range strings.Lines(log.String()) {
			_ = json.Unmarshal([]byte(line), &listens)
		}
		return listens.Address != ""
	})
	if listens.Network == "unix" {
		listens.Address = "unix:" + listens.Address
	}
	conn, err := grpc.NewClient(listens.Address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	rig.Check(t, err)
	defer conn.Close()
	_, err = pb.NewBackendClient(conn).List(t.Context(), &pb.ListRequest{})
	equal(t, status.Code(err), codes.Unavailable)
	_, err = client.List(t.Context(), sdk.Filter{})
	rig.Check(t, err)
}
