package wire

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	protobufMagic = "k8s\x00"
	// Every built-in type numbers these two alike.
	metadataField = 1
	specField     = 2
)

// message is an object in protobuf, within its envelope.
type message struct {
	envelope       runtime.Unknown
	metadata, rest []byte
}

func parseProtobuf(body []byte) (_ Document, err error) {
	var m message
	envelope, ok := bytes.CutPrefix(body, []byte(protobufMagic))
	if !ok {
		return nil, errors.New("the body is not Kubernetes' protobuf")
	}
	if err = m.envelope.Unmarshal(envelope); err == nil {
		m.metadata, m.rest, err = extract(m.envelope.Raw, metadataField)
	}
	return m, err
}

// extract splits a message into the content of one field, which is a message too, and all the others.
func extract(encoded []byte, wanted protowire.Number) (content, rest []byte, err error) {
	for len(encoded) > 0 {
		number, wireType, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return nil, nil, protowire.ParseError(size)
		}
		if number == wanted && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			part, _ := protowire.ConsumeBytes(encoded[tagSize:])
			content = append(content, part...)
		} else {
			rest = append(rest, encoded[:size]...)
		}
		encoded = encoded[size:]
	}
	return content, rest, nil
}

func (m message) Metadata() (metadata metav1.ObjectMeta, err error) {
	err = metadata.Unmarshal(m.metadata)
	return metadata, err
}

func (m message) With(metadata metav1.ObjectMeta) ([]byte, error) {
	encoded, err := metadata.Marshal()
	if err != nil {
		return nil, err
	}
	m.envelope.Raw = append(protowire.AppendBytes(protowire.AppendTag(nil, metadataField, protowire.BytesType), encoded), m.rest...)
	envelope, err := m.envelope.Marshal()
	return append([]byte(protobufMagic), envelope...), err
}

func (m message) TemplateLabels(number int) map[string]string {
	content := m.rest
	for _, field := range []protowire.Number{specField, protowire.Number(number), metadataField} {
		content, _, _ = extract(content, field) // The server has its own words for one that is wrong.
	}
	metadata, _ := message{metadata: content}.Metadata()
	return metadata.Labels
}
