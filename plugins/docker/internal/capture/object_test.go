package capture

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/reaper/reaper/sdk"
)

func TestOtherMembersKeepTheirText(t *testing.T) {
	o, labels, err := parseCreate([]byte(`{"z": 9007199254740993, "labels": {"a":"1"}, "z": [ 1e400 ], "LABELS": null}`))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := string(o.withLabels(labels).bytes()), `{"z":9007199254740993,"z":[ 1e400 ],"Labels":{"a":"1"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Whatever is accepted must read, to a decoder like the engine's, as before but for the stamp.
func FuzzStampSurvivesDecoding(f *testing.F) {
	for _, seed := range []string{`{}`, `{"labels":null,"Image":"a"}`, `{"Label\u017f":{"reaper.run":"x"},"image":"a","IMAGE":"b"}`, `[]`, `{"a":}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		o, labels, err := parseCreate(body)
		var before, after struct {
			Labels sdk.Labels
			containerCreate
		}
		if err != nil || json.Unmarshal(body, &before) != nil {
			return
		}
		labels[sdk.LabelRun] = "ours"
		stamped := o.withLabels(labels).bytes()
		if err := json.Unmarshal(stamped, &after); err != nil || after.Labels[sdk.LabelRun] != "ours" || !reflect.DeepEqual(before.containerCreate, after.containerCreate) {
			t.Errorf("%s became %s: %v", body, stamped, err)
		}
	})
}
