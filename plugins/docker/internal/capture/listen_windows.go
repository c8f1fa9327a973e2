package capture

import (
	"crypto/rand"
	"net"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"github.com/reaper/reaper/plugins/docker/internal/endpoint"
)

func listen(Engine) (_ net.Listener, _ endpoint.Endpoint, unlisten func(), err error) {
	address := endpoint.Endpoint{Scheme: endpoint.Pipe, Path: "//./pipe/reaper-docker-" + rand.Text()}
	me, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, address, nil, err
	}
	listener, err := winio.ListenPipe(address.Path, &winio.PipeConfig{
		SecurityDescriptor: "D:P(A;;GA;;;" + me.User.Sid.String() + ")", // This user alone.
		MessageMode:        true,                                        // Half-close needs it.
		InputBufferSize:    64 << 10,
		OutputBufferSize:   64 << 10,
	})
	return listener, address, func() { _ = listener.Close() }, err
}
