package capture

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/reaper/reaper/sdk"
)

// A build is one call to Control, which says where the result goes. It names the frontend and its
// options too or, as with buildx and Compose, leaves that to calls to the gateway while it lasts.
const (
	controlSolve = "/moby.buildkit.v1.Control/Solve"
	gatewaySolve = "/moby.buildkit.v1.frontend.LLBBridge/Solve"
	buildHeader  = "Buildkit-Controlapi-Buildid"
	labelOption  = "label:"
)

// The fields of those calls, from BuildKit's control.proto and gateway.proto.
const (
	controlRef, controlOldExporter, controlOldAttributes protowire.Number = 1, 3, 4
	controlFrontend, controlOptions, controlExporters    protowire.Number = 6, 7, 13
	exporterType, exporterAttributes                     protowire.Number = 1, 2
	gatewayFrontend, gatewayOptions                      protowire.Number = 2, 3
	entryKey, entryValue                                 protowire.Number = 1, 2
)

type buildKit struct {
	forward *httputil.ReverseProxy
	// tags maps the ref of each build under way whose image stays in the engine to its []string of tags.
	tags sync.Map
}

// stampSolve gives a build the run's labels, as --label would. Call done when the call has ended.
func (p *proxy) stampSolve(r *http.Request) (done func(), err error) {
	done = func() {}
	tags, wanted := p.buildKit.tags.Load(r.Header.Get(buildHeader))
	if !p.captures(sdk.Image) || r.URL.Path != controlSolve && (r.URL.Path != gatewaySolve || !wanted) {
		return done, nil
	}
	solve, err := readMessage(r)
	if err != nil {
		return done, err
	}
	frontend, options := gatewayFrontend, gatewayOptions
	if r.URL.Path == controlSolve {
		frontend, options = controlFrontend, controlOptions
		if tags, wanted = storedTags(solve); wanted {
			ref := solve.text(controlRef)
			p.buildKit.tags.Store(ref, tags)
			done = func() { p.buildKit.tags.Delete(ref) }
		}
	}
	if wanted && solve.text(frontend) != "" {
		solve, err = p.withLabels(r, solve, options, tags.([]string))
	}
	setBody(r, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(solve))), solve...))
	return done, err
}

func (p *proxy) withLabels(r *http.Request, solve message, options protowire.Number, tags []string) (message, error) {
	given := sdk.Labels{}
	for name, value := range solve.entries(options) {
		if key, ok := strings.CutPrefix(name, labelOption); ok {
			given[key] = value
		}
	}
	labels, err := p.imageLabels(r.Context(), tags, given)
	for _, key := range slices.Sorted(maps.Keys(labels)) { // Of two entries with one key, the last counts.
		solve = solve.with(options, message{}.with(entryKey, message(labelOption+key)).with(entryValue, message(labels[key])))
	}
	return solve, err
}

// storedTags reports whether a build's result goes into the engine and nowhere else, and under what tags.
func storedTags(solve message) (tags []string, stored bool) {
	exporters := solve.all(controlExporters)
	kind, attributes := exporterType, exporterAttributes
	if len(exporters) == 0 {
		exporters, kind, attributes = []message{solve}, controlOldExporter, controlOldAttributes
	}
	for _, exporter := range exporters {
		settings := exporter.entries(attributes)
		if pushed, _ := strconv.ParseBool(settings["push"]); pushed || exporter.text(kind) != "moby" {
			return nil, false
		}
		tags = append(tags, strings.FieldsFunc(settings["name"], func(r rune) bool { return r == ',' })...)
	}
	return tags, true
}

// message is in Protocol Buffers' wire format. Working on that keeps the fields of any version.
type message []byte

// readMessage reads the body of a call that sends one message.
func readMessage(r *http.Request) (message, error) {
	const header = 5 // Whether it is compressed, and its length.
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	if len(body) < header || body[0] != 0 || int(binary.BigEndian.Uint32(body[1:])) != len(body)-header {
		return nil, errors.New("it is compressed or malformed")
	}
	return body[header:], nil
}

// all returns each value of a field of strings or messages, as far as the message is well formed.
func (m message) all(field protowire.Number) (values []message) {
	for len(m) > 0 {
		number, kind, length := protowire.ConsumeField(m)
		if length < 0 {
			break
		}
		if _, _, tag := protowire.ConsumeTag(m); number == field && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(m[tag:])
			values = append(values, value)
		}
		m = m[length:]
	}
	return values
}

func (m message) text(field protowire.Number) (last string) {
	for _, value := range m.all(field) {
		last = string(value)
	}
	return last
}

func (m message) entries(field protowire.Number) map[string]string {
	entries := map[string]string{}
	for _, entry := range m.all(field) {
		entries[entry.text(entryKey)] = entry.text(entryValue)
	}
	return entries
}

func (m message) with(field protowire.Number, value message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}
