package profile

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

var word = regexp.MustCompile(`^\w+$`)

// checker remembers the first rule that does not hold.
type checker struct {
	*Profile
	key, cause string
}

func (p *Profile) firstFault() (key, cause string) {
	c := &checker{Profile: p}
	c.connection()
	c.listing()
	c.removal()
	c.creation()
	c.capture()
	return c.key, c.cause
}

func (c *checker) need(holds bool, key, cause string) {
	if !holds && c.cause == "" {
		c.key, c.cause = key, cause
	}
}

func (c *checker) connection() {
	c.need(len(c.URL) > 0, "url", "missing; give the API's base URL")
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		c.need(httpguts.ValidHeaderFieldName(name), "headers."+name, "not a header's name")
		c.need(len(c.Headers[name]) > 0, "headers."+name, "has no value")
	}
	recorded := c.URL.Variables()
	for _, name := range slices.Sorted(maps.Keys(c.Vars)) {
		reserved := slices.Contains([]string{"id", "lifetime", "url", "account"}, name)
		c.need(word.MatchString(name) && !reserved, "vars."+name, "want one word other than id, lifetime, url and account")
		c.need(len(c.Vars[name]) > 0, "vars."+name, "has no value")
		recorded = append(recorded, c.Vars[name].Variables()...)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		for _, secret := range c.Headers[name].Variables() {
			c.need(!slices.Contains(recorded, secret), "headers."+name, secret+" is a secret here, but url or vars would write it to the ledger")
		}
	}
	c.need(c.Concurrency >= 1 && c.Concurrency <= 1024, "concurrency", "want 1 to 1024")
	c.need(c.Rate.PerSecond > 0, "rate.per_second", "want more than 0")
	c.need(c.Rate.Burst >= 1, "rate.burst", "want at least 1")
	c.need(c.Settle >= 0, "settle", "cannot be negative")
}

func (c *checker) listing() {
	c.need(c.Fields.ID != "", "fields.id", "missing; name the field that holds a sandbox's id")
	c.need(c.Fields.State != "" || len(c.States.Gone) == 0, "states.gone", "needs fields.state")
	c.need(!c.List.Request.IsZero(), "list.request", "missing; give one such as GET /v1/boxes")
	c.placeholders("list", c.List.Request, nil)
	if filter := c.List.Filter; filter != (Filter{}) {
		c.need(slices.Contains([]FilterStyle{Packed, JSON, Prefixed, Repeated}, filter.Style), "list.filter.style", "want packed, json, prefixed or repeated")
		c.need(filter.Param != "", "list.filter.param", "missing; name the query parameter")
		c.need(c.Fields.Labels != "", "list.filter", "needs fields.labels, to check what the server returns")
	}
	page := c.List.Page
	c.need(page.NextHeader == "" || page.NextField == "", "list.page", "give next_header or next_field, not both")
	named := page.NextHeader != "" || page.NextField != ""
	c.need(!named || page.NextItem == "", "list.page", "next_item takes the place of next_header and next_field")
	c.need((page.CursorParam != "") == (named || page.NextItem != ""), "list.page", "cursor_param goes together with next_header, next_field or next_item")
	c.need((page.SizeParam == "") == (page.Size == 0), "list.page", "size goes together with size_param")
	c.need(page.SizeParam == "" || page.Size >= 2, "list.page.size", "want at least 2")
}

func (c *checker) removal() {
	c.placeholders("get", c.Get.Request, nil, "id")
	c.need(c.Get == Get{} || !c.Get.Request.IsZero(), "get.request", "missing; give one such as GET /v1/boxes/{id}")
	c.need(!c.Delete.Request.IsZero(), "delete.request", "missing; give one such as DELETE /v1/boxes/{id}")
	c.placeholders("delete", c.Delete.Request, c.Delete.Body, "id")
	c.need(c.Delete.Wait >= 0, "delete.wait", "cannot be negative")
	for _, status := range c.Delete.Retry {
		c.need(status >= 400 && status <= 599, "delete.retry", "want HTTP statuses from 400 to 599")
	}
}

func (c *checker) creation() {
	create, lifetime := c.Create, c.Lifetime
	c.placeholders("create", create.Request, create.Body)
	c.need(!create.Request.IsZero() || create.Fields == CreateFields{}, "create.request", "missing; give one such as POST /v1/boxes")
	c.need(create.Request.IsZero() || (create.Fields.Labels == "") == (c.Fields.Labels == ""), "create.fields.labels", "goes together with fields.labels")
	for _, state := range slices.Sorted(maps.Keys(create.States)) {
		key := "create.states." + string(state)
		c.need(!create.States[state].IsZero() && c.Fields.State != "", key, "needs a request, and fields.state")
		c.uses(key, create.States[state], nil, "id")
	}
	if lifetime.Request.IsZero() && lifetime.Unit == 0 && create.Fields.Lifetime == "" {
		return
	}
	c.need(!lifetime.Request.IsZero(), "lifetime.request", "missing; give one such as POST /v1/boxes/{id}/ttl/{lifetime}")
	c.placeholders("lifetime", lifetime.Request, lifetime.Body, "id", "lifetime")
	c.need(lifetime.Unit >= time.Millisecond, "lifetime.unit", "want the unit that the API counts in, such as 1s or 1m")
	c.need(lifetime.CreateMax >= 0, "lifetime.create_max", "cannot be negative")
	c.need(c.Fields.Deadline != "", "lifetime", "needs fields.deadline, to read the deadline back")
}

func (c *checker) capture() {
	capture := c.Capture
	if capture.Env == "" && len(capture.Creates) == 0 {
		return
	}
	c.need(len(c.URL) > 0 && c.URL[0] == "${"+capture.Env+"}", "capture.env", "want the variable that is the first alternative of url")
	c.need(len(capture.Creates) > 0, "capture.creates", "missing; list the requests that make a sandbox")
	c.need(c.Create.Fields.Labels != "", "capture", "needs create.fields.labels, to stamp creates")
	for _, route := range slices.Concat(capture.Forks, capture.Relabels, capture.Extends) {
		c.need(slices.Contains(strings.Split(route.Path, "/"), "{id}"), "capture", route.String()+" lacks {id}")
	}
}

func (c *checker) placeholders(section string, route Route, body Object, required ...string) {
	c.uses(section+".request", route, body, required...)
}

// uses checks that a call has the required placeholders, and no others but vars. A delete with no
// {id} would remove the whole collection.
func (c *checker) uses(key string, route Route, body Object, required ...string) {
	if route.IsZero() {
		return
	}
	encoded, _ := json.Marshal(body) // It was checked when it was read.
	used := placeholder.FindAllString(route.Path+" "+route.Query+string(encoded), -1)
	for _, name := range used {
		name = strings.Trim(name, "{}")
		_, isVar := c.Vars[name]
		c.need(isVar || slices.Contains(required, name), key, fmt.Sprintf("{%s} is not known here; define it under vars", name))
	}
	for _, name := range required {
		c.need(slices.Contains(used, "{"+name+"}"), key, fmt.Sprintf(`lacks {%s}, in its path or, as "{%[1]s}" in quotes, in its body`, name))
	}
}
