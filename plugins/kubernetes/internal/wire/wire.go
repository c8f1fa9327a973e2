// Package wire reads and rewrites the metadata of an object in any encoding that an API server takes.
// It needs no schema, and leaves the rest of the object as it is.
package wire

import (
	"encoding/json"
	"fmt"
	"mime"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Document is an encoded object.
type Document interface {
	// Metadata returns a new copy each time.
	Metadata() (metav1.ObjectMeta, error)
	// With returns the object with the labels, owners, UID and resource version of m.
	With(m metav1.ObjectMeta) ([]byte, error)
	// TemplateLabels returns the labels in spec.template, which has that field number in protobuf.
	TemplateLabels(number int) map[string]string
}

// Parse reads a body. What it gives back is valid under the same content type.
func Parse(contentType string, body []byte) (Document, error) {
	media, _, _ := mime.ParseMediaType(contentType)
	switch {
	case strings.HasSuffix(media, "protobuf"):
		return parseProtobuf(body)
	case strings.HasSuffix(media, "cbor"):
		return parseCBOR(body)
	case strings.HasSuffix(media, "yaml") && !json.Valid(body):
		// Strictly, since the server would have refused a repeated key, or warned of it.
		converted, err := yaml.YAMLToJSONStrict(body)
		if err != nil {
			return nil, err
		}
		return parseJSON(converted)
	case strings.HasSuffix(media, "yaml"), strings.HasSuffix(media, "json"), media == "":
		return parseJSON(body)
	}
	return nil, fmt.Errorf("unknown content type %q", contentType)
}
