package wire

import (
	"bytes"
	"maps"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reaper/reaper/internal/test/rig"
)

// large is past what a float64 holds exactly.
const large = "9007199254740993"

func field(number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

func inProtobuf(t *testing.T) []byte {
	metadata, err := (&metav1.ObjectMeta{Name: "web", Labels: map[string]string{"mine": "yes"}}).Marshal()
	rig.Check(t, err)
	template, err := (&metav1.ObjectMeta{Labels: map[string]string{"app": "x"}}).Marshal()
	rig.Check(t, err)
	raw := append(field(metadataField, metadata), field(specField, append(field(6, field(metadataField, template)), field(99, []byte(large))...))...)
	envelope, err := (&runtime.Unknown{Raw: raw}).Marshal()
	rig.Check(t, err)
	return append([]byte(protobufMagic), envelope...)
}

func inCBOR(t *testing.T) []byte {
	type object = map[string]any
	body, err := cbor.Marshal(object{
		"metadata": object{"name": []byte("web"), "labels": object{"mine": []byte("yes")}},
		"spec":     object{"count": large, "template": object{"metadata": object{"labels": object{"app": "x"}}}},
	})
	rig.Check(t, err)
	return append([]byte("\xd9\xd9\xf7"), body...)
}

func TestOnlyTheMetadataChanges(t *testing.T) {
	inJSON := []byte(`{"metadata": {"name": "web", "labels": {"mine": "yes"}}, "spec": {"count": ` + large + `, "template": {"metadata": {"labels": {"app": "x"}}}}}`)
	for contentType, body := range map[string][]byte{
		"application/json; charset=utf-8":     inJSON,
		"":                                    inJSON,
		"application/apply-patch+yaml":        inJSON,
		"application/yaml":                    []byte("metadata:\n  name: web\n  labels: {mine: 'yes'}\nspec:\n  count: " + large + "\n  template: {metadata: {labels: {app: x}}}\n"),
		"application/vnd.kubernetes.protobuf": inProtobuf(t),
		"application/apply-patch+cbor":        inCBOR(t),
	} {
		t.Run(contentType, func(t *testing.T) {
			document, err := Parse(contentType, body)
			rig.Check(t, err)
			m, err := document.Metadata()
			rig.Check(t, err)
			m.Labels["added"], m.UID, m.OwnerReferences = "too", "7", []metav1.OwnerReference{{Name: "owner"}}
			changed, err := document.With(m)
			rig.Check(t, err)

			document, err = Parse(contentType, changed)
			rig.Check(t, err)
			got, err := document.Metadata()
			rig.Check(t, err)
			if got.Name != "web" || got.UID != "7" || len(got.OwnerReferences) != 1 || !maps.Equal(got.Labels, map[string]string{"mine": "yes", "added": "too"}) {
				t.Errorf("the metadata is %+v", got)
			}
			if !bytes.Contains(changed, []byte(large)) || document.TemplateLabels(6)["app"] != "x" {
				t.Errorf("the spec has changed: %q", changed)
			}
		})
	}
}

func TestWhatIsNoObjectIsRefused(t *testing.T) {
	for _, c := range []struct{ contentType, body string }{
		{"application/json", `{"metadata": `},
		{"application/json", `null`},
		{"application/json", `[]`},
		{"application/yaml", "metadata: {}\nmetadata: {}"},
		{"application/cbor", "\xff"},
		{"application/vnd.kubernetes.protobuf", "{}"},
		{"application/vnd.kubernetes.protobuf", protobufMagic + "\x12\x02\x0a\x05"},
		{"text/plain", "{}"},
	} {
		if _, err := Parse(c.contentType, []byte(c.body)); err == nil {
			t.Errorf("%q was read as %s", c.body, c.contentType)
		}
	}
}
