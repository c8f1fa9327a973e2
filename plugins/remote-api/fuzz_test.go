package remoteapi

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func unopened(t testing.TB, name string) *backend {
	p, err := (&target{profile: name}).load()
	rig.Check(t, err)
	return &backend{profile: p}
}

func FuzzReadPage(f *testing.F) {
	f.Add(`{"items":[{"id":"a","name":"DESTROYED_b_1","labels":{"k":1},"createdAt":1e19}],"nextCursor":"/x?cursor=2"}`, `<a>; rel=next`)
	b := unopened(f, "daytona")
	f.Fuzz(func(t *testing.T, body, link string) {
		page, _ := b.readPage(&reply{body: []byte(body), header: http.Header{"Link": {link}}})
		for _, box := range page.boxes {
			if box.ID == "" || box.Name == "" {
				t.Errorf("read %+v", box)
			}
		}
	})
}

// Whatever passes must be labelled and bounded as a server reads it that ignores letter case.
func FuzzStampCreate(f *testing.F) {
	f.Add(`{"Metadata":{"a":"b"},"metadata":null,"TIMEOUT":1e99,"autopause":true,"autoPauſe":true}`)
	p := &proxy{backend: unopened(f, "e2b")}
	p.request.Store(&sdk.CaptureRequest{Labels: sdk.Labels{sdk.LabelRun: "run1"}})
	f.Fuzz(func(t *testing.T, body string) {
		stamped, err := p.stampCreate([]byte(body), time.Now().Add(time.Minute))
		if err != nil || !stamped.owned {
			return
		}
		var read struct {
			Metadata  map[string]any
			Timeout   int
			AutoPause bool
		}
		err = json.Unmarshal(stamped.body, &read)
		if err != nil || read.Metadata[sdk.LabelRun] != "run1" || read.Timeout < 1 || read.Timeout > 60 || read.AutoPause {
			t.Errorf("%s became %s (%v)", body, stamped.body, err)
		}
	})
}
