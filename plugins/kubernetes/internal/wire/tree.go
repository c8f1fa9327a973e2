package wire

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/fxamacker/cbor/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tree is an object in JSON or CBOR, in which Raw is a value that stays encoded.
type tree[Raw ~[]byte] struct {
	fields    map[string]Raw
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	// prefix begins a whole document.
	prefix string
}

func parseJSON(body []byte) (Document, error) {
	return tree[json.RawMessage]{marshal: json.Marshal, unmarshal: json.Unmarshal}.parse(body)
}

// Kubernetes writes its strings as byte strings, and begins with the tag that says "this is CBOR".
func parseCBOR(body []byte) (Document, error) {
	mode, err := cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, FieldNameByteString: cbor.FieldNameByteStringAllowed, MaxNestedLevels: 1000}.DecMode()
	if err != nil {
		return nil, err
	}
	return tree[cbor.RawMessage]{marshal: cbor.Marshal, unmarshal: mode.Unmarshal, prefix: "\xd9\xd9\xf7"}.parse(body)
}

func (t tree[Raw]) parse(body []byte) (Document, error) {
	err := t.unmarshal(body, &t.fields)
	if err == nil && t.fields == nil {
		err = errors.New("the body is no object")
	}
	return t, err
}

func (t tree[Raw]) Metadata() (m metav1.ObjectMeta, err error) {
	if raw, has := t.fields["metadata"]; has {
		err = t.unmarshal(raw, &m)
	}
	return m, err
}

func (t tree[Raw]) With(m metav1.ObjectMeta) (_ []byte, err error) {
	var old map[string]Raw
	if raw, has := t.fields["metadata"]; has {
		if err := t.unmarshal(raw, &old); err != nil {
			return nil, err
		}
	}
	metadata := map[string]any{}
	for key, raw := range old {
		metadata[key] = raw
	}
	set := func(key string, value any, size int) {
		if metadata[key] = value; size == 0 {
			delete(metadata, key)
		}
	}
	set("labels", m.Labels, len(m.Labels))
	set("ownerReferences", m.OwnerReferences, len(m.OwnerReferences))
	set("uid", m.UID, len(m.UID))
	set("resourceVersion", m.ResourceVersion, len(m.ResourceVersion))
	fields := maps.Clone(t.fields)
	if fields["metadata"], err = t.marshal(metadata); err != nil {
		return nil, err
	}
	body, err := t.marshal(fields)
	return append([]byte(t.prefix), body...), err
}

func (t tree[Raw]) TemplateLabels(int) map[string]string {
	var spec struct {
		Template struct{ Metadata metav1.ObjectMeta }
	}
	_ = t.unmarshal(t.fields["spec"], &spec) // The server has its own words for one that is wrong.
	return spec.Template.Metadata.Labels
}
