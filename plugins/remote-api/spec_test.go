package remoteapi_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestRequestsAndRepliesFollowTheOpenAPIFiles(t *testing.T) {
	specs := os.Getenv("REAPER_TEST_SPECS")
	if specs == "" {
		// Not rig.Missing: the files are the providers', and no registry lets CI install them.
		t.Skip("REAPER_TEST_SPECS does not name the folder of the providers' OpenAPI files")
	}
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		file := map[string]string{"e2b": "e2b-openapi.yml", "daytona": "daytona-api.json"}[server.Target]
		spec, err := openapi3.NewLoader().LoadFromFile(filepath.Join(specs, file))
		rig.Check(t, err)
		operations := map[string]bool{}
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			operation, err := validate(spec, w, r, next)
			if operations[operation] = true; err != nil {
				t.Errorf("%s %s: %v", r.Method, r.URL, err)
			}
		})
		many := fill(server, 201, hosted.Box{Labels: ours, Deadline: time.Now().Add(time.Hour)})
		b, description, err := tryOpen(t, server.Target)
		rig.Check(t, err)
		wantListed(t, b, labelled(ours), many...)
		request := sdk.CreateRequest{Kind: sdk.Sandbox, Name: "box", Image: "base", Labels: ours, Deadline: time.Now().Add(time.Hour)}
		request.State = description.Capabilities.CreateStates[0]
		_, err = b.Create(t.Context(), request)
		rig.Check(t, err)
		_, err = b.SetDeadline(t.Context(), sdk.DeadlineRequest{Ref: refOf(many[0]), Deadline: time.Now().Add(time.Minute)})
		rig.Check(t, err)
		rig.Check(t, b.RemoveByName(t.Context(), refOf(many[0])))
		if len(operations) != 6 {
			t.Errorf("validated %v, want list, get, create, a change of state, a deadline and delete", operations)
		}

		misspelt := httptest.NewRequest(http.MethodGet, server.URL+createPath(server)+"?limit=1000", nil)
		if _, err := validate(spec, httptest.NewRecorder(), misspelt, http.NotFoundHandler()); err == nil {
			t.Error("the validator accepts a request that breaks the file")
		}
	})
}

// validate checks a request, and the double's reply to it. It is stricter than the files, which
// allow names that they do not list: a server would ignore such a misspelling.
func validate(spec *openapi3.T, w http.ResponseWriter, r *http.Request, next http.Handler) (operation string, err error) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	recorder, checked := httptest.NewRecorder(), r.Clone(r.Context())
	next.ServeHTTP(recorder, r)
	maps.Copy(w.Header(), recorder.Header())
	w.WriteHeader(recorder.Code)
	_, _ = w.Write(recorder.Body.Bytes())

	route, parameters := findRoute(spec, checked)
	if route == nil {
		return "", errors.New("the file has no such route")
	}
	operation, checked.Body = r.Method+" "+route.Path, io.NopCloser(bytes.NewReader(body))
	if err := checkNames(route.Operation, checked, body); err != nil {
		return operation, err
	}
	input := &openapi3filter.RequestValidationInput{
		Request: checked, Route: route, PathParams: parameters,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
	}
	if err := openapi3filter.ValidateRequest(r.Context(), input); err != nil {
		return operation, err
	}
	return operation, openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: recorder.Code, Header: recorder.Header(), Body: io.NopCloser(recorder.Body),
	})
}

func checkNames(operation *openapi3.Operation, r *http.Request, body []byte) error {
	for name := range r.URL.Query() {
		if operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name) == nil {
			return fmt.Errorf("the file has no parameter %q", name)
		}
	}
	var members map[string]any
	_ = json.Unmarshal(body, &members)
	for name := range members {
		if operation.RequestBody.Value.Content.Get("application/json").Schema.Value.Properties[name] == nil {
			return fmt.Errorf("the file has no field %q", name)
		}
	}
	return nil
}

// findRoute stands in for the library's routers, which refuse the files' own flaws.
func findRoute(spec *openapi3.T, r *http.Request) (*routers.Route, map[string]string) {
	got := strings.Split(strings.TrimPrefix(r.URL.Path, "/api"), "/")
	for _, path := range spec.Paths.InMatchingOrder() {
		item, want, parameters := spec.Paths.Value(path), strings.Split(path, "/"), map[string]string{}
		matches := len(want) == len(got) && item.GetOperation(r.Method) != nil
		for i := 0; matches && i < len(want); i++ {
			parameters[strings.Trim(want[i], "{}")] = got[i]
			matches = want[i] == got[i] || strings.HasPrefix(want[i], "{")
		}
		if matches {
			return &routers.Route{Spec: spec, Path: path, PathItem: item, Method: r.Method, Operation: item.GetOperation(r.Method)}, parameters
		}
	}
	return nil, nil
}
