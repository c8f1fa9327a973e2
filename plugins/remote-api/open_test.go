package remoteapi_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/reaper/reaper/internal/test/hosted"
	"github.com/reaper/reaper/internal/test/rig"
	"github.com/reaper/reaper/sdk"
)

func TestEndpointReopensFromAnyFolderAndEnvironment(t *testing.T) {
	on(t, "e2b daytona custom", func(t *testing.T, server *hosted.Server) {
		box := server.Add(hosted.Box{})
		if filepath.IsAbs(server.Target) {
			t.Chdir(filepath.Dir(server.Target))
		}
		t.Setenv("REAPER_REMOTE_API_PROFILE", filepath.Base(server.Target))
		_, first, err := tryOpen(t, "")
		rig.Check(t, err)
		if strings.Contains(first.Endpoint+first.Identity, server.Key) || first.Identity == "" || !first.Local {
			t.Errorf("described as %+v", first)
		}

		elsewhere := hosted.E2B(t)
		t.Chdir(rig.TempDir(t))
		t.Setenv("REAPER_REMOTE_API_PROFILE", "")
		t.Setenv("BOXES_APP", "another")
		t.Setenv(server.URLVariable, elsewhere.URL)
		b, later, err := tryOpen(t, first.Endpoint)
		rig.Check(t, err)
		wantListed(t, b, labelled(nil), box)
		if later.Endpoint != first.Endpoint || later.Identity != first.Identity || len(elsewhere.Calls("")) > 0 {
			t.Errorf("reopened %+v as %+v; the ambient server got %q", first, later, elsewhere.Calls(""))
		}
	})
}

// A 404 seen with another account's key is no proof of absence.
func TestEndpointRefusesAnotherKey(t *testing.T) {
	server := serve(t, "e2b")
	_, first, err := tryOpen(t, "e2b")
	rig.Check(t, err)
	t.Setenv(server.KeyVariable, server.OtherKey)
	_, other, err := tryOpen(t, "e2b")
	rig.Check(t, err)
	if other.Identity == first.Identity {
		t.Errorf("two keys have the identity %q", first.Identity)
	}
	before := len(server.Calls(""))
	_, _, err = tryOpen(t, first.Endpoint)
	wantError(t, err, sdk.Permanent, "E2B_API_KEY was not recorded")
	if len(server.Calls("")) != before {
		t.Error("a request was sent")
	}
}

func TestAlteredEndpointGetsNoKey(t *testing.T) {
	server, elsewhere := serve(t, "e2b"), hosted.E2B(t)
	_, description, err := tryOpen(t, "e2b")
	rig.Check(t, err)
	for _, endpoint := range []string{strings.Replace(description.Endpoint, server.URL, elsewhere.URL, 1), "e2b#url=" + elsewhere.URL} {
		_, _, err = tryOpen(t, endpoint)
		wantError(t, err, sdk.Permanent, "nothing was sent")
	}
	if calls := elsewhere.Calls(""); len(calls) > 0 {
		t.Errorf("the other server got %q", calls)
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	server, elsewhere := serve(t, "e2b"), hosted.E2B(t)
	box, b := server.Add(hosted.Box{}), open(t, "e2b")
	replace(server, always, http.StatusTemporaryRedirect, "", "Location", elsewhere.URL+"/sandboxes?key="+server.Key)
	_, err := b.List(t.Context(), labelled(nil))
	wantError(t, err, sdk.Permanent, "follows no redirect")
	wantError(t, b.RemoveByName(t.Context(), refOf(box)), sdk.Permanent, "307")
	if calls := elsewhere.Calls(""); len(calls) > 0 || strings.Contains(err.Error(), server.Key) {
		t.Errorf("the other server got %q; the error is %v", calls, err)
	}
}

func TestOpenNamesCauseAndFix(t *testing.T) {
	const secret = "e2b_wrong0123456789"
	for _, c := range []struct {
		name, target, variable, value string
		class                         sdk.Class
		says                          string
	}{
		{"no profile", "", "E2B_DOMAIN", "", sdk.Permanent, "set REAPER_REMOTE_API_PROFILE"},
		{"unknown profile", "e3b", "E2B_DOMAIN", "", sdk.Permanent, "use remote-api:e2b"},
		{"folder", ".", "E2B_DOMAIN", "", sdk.Permanent, "not a regular file"},
		{"no key", "e2b", "E2B_API_KEY", " ", sdk.Permanent, "E2B_API_KEY is not set"},
		{"wrong key, echoed", "e2b", "E2B_API_KEY", secret, sdk.Permanent, "invalid API key [key]; check the key in E2B_API_KEY"},
		{"two lines of key", "e2b", "E2B_API_KEY", secret + "\nx", sdk.Permanent, "control character"},
		{"key as URL", "e2b", "E2B_API_URL", secret, sdk.Permanent, "must be like https://"},
		{"password in URL", "e2b", "E2B_API_URL", "http://me:" + secret + "@127.0.0.1:1", sdk.Permanent, "cannot hold a password"},
		{"down", "e2b", "E2B_API_URL", "http://127.0.0.1:1", sdk.Transient, "127.0.0.1:1"},
		{"settle", "e2b", "REAPER_REMOTE_API_SETTLE", "5", sdk.Permanent, "want a duration"},
	} {
		t.Run(c.name, func(t *testing.T) {
			serve(t, "e2b")
			t.Setenv(c.variable, c.value)
			_, _, err := tryOpen(t, c.target)
			wantError(t, err, c.class, c.says)
			if strings.Contains(err.Error(), secret) {
				t.Errorf("the error shows the key: %v", err)
			}
		})
	}
}

func TestURLWithoutItsPathIsRefused(t *testing.T) {
	server := serve(t, "daytona")
	t.Setenv(server.URLVariable, strings.TrimSuffix(server.URL, "/api"))
	_, _, err := tryOpen(t, "daytona")
	wantError(t, err, sdk.Permanent, "HTML page", "/api")
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	server := serve(t, "daytona")
	_, clean, err := tryOpen(t, "daytona")
	rig.Check(t, err)
	t.Setenv(server.URLVariable, " "+server.URL+"/\r")
	t.Setenv(server.KeyVariable, server.Key+"\r\n")
	_, typed, err := tryOpen(t, "Daytona")
	rig.Check(t, err)
	if typed.Endpoint != clean.Endpoint {
		t.Errorf("got %q, want %q", typed.Endpoint, clean.Endpoint)
	}
}

func TestProfileThatAnyoneMayWriteIsRefused(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such mode")
	}
	server := serve(t, "custom")
	rig.Check(t, os.Chmod(server.Target, 0o666))
	_, _, err := tryOpen(t, server.Target)
	wantError(t, err, sdk.Permanent, "anyone may write")
}

// A create can land 5 s after its caller's death.
func TestBuiltInProfilesWaitForLateCreates(t *testing.T) {
	on(t, "e2b daytona", func(t *testing.T, server *hosted.Server) {
		_, description, err := tryOpen(t, server.Target)
		if err != nil || description.Settle < 30*time.Second {
			t.Errorf("the settle time is %s (%v), less than the server gives a create", description.Settle, err)
		}
	})
}

// GitLab's Docker executor checks a project out under umask 0.
func TestAProfileInAnOpenCheckoutServesWhileItIsUnchanged(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such mode")
	}
	server := serve(t, "custom")
	checkout := filepath.Dir(server.Target)
	rig.Check(t, errors.Join(os.Chmod(checkout, 0o777), os.Chmod(server.Target, 0o666)))
	t.Chdir(checkout)
	_, description, err := tryOpen(t, filepath.Base(server.Target))
	rig.Check(t, err)

	t.Chdir("/") // As a watchdog or a later sweep.
	_, _, err = tryOpen(t, server.Target)
	wantError(t, err, sdk.Permanent, "anyone may write")
	if _, again, err := tryOpen(t, description.Endpoint); err != nil || again.Endpoint != description.Endpoint {
		t.Errorf("%s opened as %s: %v", description.Endpoint, again.Endpoint, err)
	}
	profile, err := os.ReadFile(server.Target)
	rig.Check(t, errors.Join(err, os.WriteFile(server.Target, append(profile, "concurrency: 1\n"...), 0)))
	_, _, err = tryOpen(t, description.Endpoint)
	wantError(t, err, sdk.Permanent, "has changed", "anyone may write")
}
