package remoteapi

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reaper/reaper/internal/trust"
	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
)

const (
	profileVariable = "REAPER_REMOTE_API_PROFILE"
	profileChoices  = "remote-api:e2b, remote-api:daytona or remote-api:FILE.yaml"
	recordMark      = "#url="
	// digestKey has a hyphen, which the name of no var has.
	digestKey = "profile-sha256"
)

//go:embed profiles/*.yaml
var builtIn embed.FS

// target is PROFILE, or the recorded form PROFILE#url=URL&VAR=VALUE&account=FINGERPRINT.
type target struct {
	// profile is a built-in name or an absolute path.
	profile  string
	recorded url.Values
	// digest is set by load for a profile that others can write. A later reader wants the same.
	digest string
}

func parseTarget(spelt string) (t target, err error) {
	t.profile = cmp.Or(spelt, getenv(profileVariable))
	if at := strings.LastIndex(t.profile, recordMark); at >= 0 {
		if t.recorded, err = url.ParseQuery(t.profile[at+1:]); err != nil {
			return t, fmt.Errorf("the recorded endpoint is damaged: %w", err)
		}
		t.profile = t.profile[:at]
	}
	if t.profile == "" {
		return t, fmt.Errorf("no profile is named; use %s, or set %s", profileChoices, profileVariable)
	}
	if _, err := fs.Stat(builtIn, builtInFile(t.profile)); err == nil {
		t.profile = strings.ToLower(t.profile)
		return t, nil
	}
	t.profile, err = filepath.Abs(t.profile)
	return t, err
}

func (t target) isBuiltIn() bool { return !filepath.IsAbs(t.profile) }

func builtInFile(name string) string { return "profiles/" + strings.ToLower(name) + ".yaml" }

func (t target) endpoint(a account) string {
	readable := strings.NewReplacer("%3A", ":", "%2F", "/")
	endpoint := t.profile + recordMark + readable.Replace(url.QueryEscape(a.url.String()))
	for _, name := range slices.Sorted(maps.Keys(a.vars)) {
		endpoint += "&" + name + "=" + url.QueryEscape(a.vars[name])
	}
	if t.digest != "" {
		endpoint += "&" + digestKey + "=" + t.digest
	}
	return endpoint + "&account=" + a.fingerprint()
}

func (t *target) load() (*profile.Profile, error) {
	data, err := t.read()
	if errors.Is(err, fs.ErrNotExist) {
		if t.recorded != nil {
			return nil, fmt.Errorf("the run's profile %s is no longer there; put it back", t.profile)
		}
		return nil, fmt.Errorf("there is no profile %s; use %s", t.profile, profileChoices)
	}
	if err != nil {
		return nil, err
	}
	return profile.Parse(t.profile, data)
}

func (t *target) read() ([]byte, error) {
	if t.isBuiltIn() {
		return builtIn.ReadFile(builtInFile(t.profile))
	}
	// A profile decides where keys are sent.
	refusal := trust.Path(t.profile)
	if refusal != nil && (!errors.Is(refusal, trust.ErrUntrusted) || !t.recorded.Has(digestKey) && !trust.InOpenProject(t.profile)) {
		return nil, refusal
	}
	if info, err := os.Stat(t.profile); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the profile %s is not a regular file, so a later sweep could not read it", t.profile)
	}
	file, err := os.Open(t.profile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, profile.MaxSize+1))
	if t.digest = t.recorded.Get(digestKey); refusal == nil || err != nil {
		return data, err
	}
	if digest := fmt.Sprintf("%.16x", sha256.Sum256(data)); t.recorded == nil {
		t.digest = digest
	} else if digest != t.digest {
		return nil, fmt.Errorf("the run's profile has changed since it began, and is %w", refusal)
	}
	return data, nil
}
