package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reaper/reaper/sdk"
)

// refusal is any answer but a success.
type refusal struct {
	code    int
	message string
	// about is the name of the object that it concerns, if it is about one.
	about string
}

func (r refusal) Error() string { return r.message }

func refusalOf(response *http.Response, body []byte) error {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil {
		status.Message = fmt.Sprintf("%s: %.200s", response.Status, strings.TrimSpace(string(body)))
	}
	r := refusal{code: response.StatusCode, message: cmp.Or(status.Message, response.Status)}
	if status.Details != nil {
		r.about = status.Details.Name
	}
	if r.code == http.StatusUnauthorized {
		r.message = "the cluster does not take the kubeconfig's credentials; log in again"
	}
	if r.code == http.StatusTooManyRequests || r.code >= http.StatusInternalServerError {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return sdk.Retry(r, time.Duration(seconds)*time.Second)
	}
	return r
}

// Refused reports whether the server answered with a status code.
func Refused(err error, code int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.code == code
}

// IsAbsent reports whether an error proves that an object does not exist.
func IsAbsent(err error) bool { return errors.Is(err, sdk.ErrGone) }

// absence is an error that proves an object absent.
type absence string

func (a absence) Error() string { return string(a) + " does not exist" }
func (absence) Unwrap() error   { return sdk.ErrGone }
