package remoteapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/reaper/reaper/plugins/remote-api/internal/profile"
)

// Under capture, these prefixes before the URL's variable name the proxy and what it stands for.
const (
	proxyPrefix = "REAPER_PROXY_"
	realPrefix  = "REAPER_REAL_"
)

// account is a profile's settings, resolved.
type account struct {
	url     *url.URL
	vars    map[string]string
	headers http.Header
	// secrets holds, by name, the variables that the headers read.
	secrets map[string]string
}

// getenv sees through a capture, unless the variable has since been pointed elsewhere.
func getenv(name string) string {
	value := strings.TrimSpace(os.Getenv(name))
	if behind := os.Getenv(realPrefix + name); behind != "" && value == os.Getenv(proxyPrefix+name) {
		return behind
	}
	return value
}

func resolveAccount(p *profile.Profile, t target) (a account, err error) {
	resolve := func(name string, setting profile.Setting) (string, error) {
		if t.recorded != nil {
			return t.recorded.Get(name), nil
		}
		return setting.Resolve(getenv)
	}
	address, err := resolve("url", p.URL)
	if err != nil {
		return a, err
	}
	if a.url, err = parseBase(address); err != nil {
		return a, fmt.Errorf("the API's URL %w; check %s", err, strings.Join(append(p.URL.Variables(), "the profile"), ", "))
	}
	a.vars = map[string]string{}
	for name, setting := range p.Vars {
		if a.vars[name], err = resolve(name, setting); err != nil {
			return a, err
		}
	}
	if err := a.readHeaders(p); err != nil {
		return a, err
	}
	// The fingerprint covers the URL, so this refuses both another key and an altered record.
	if t.recorded != nil && t.recorded.Get("account") != a.fingerprint() {
		return a, fmt.Errorf("%s was not recorded for %s, so nothing was sent; set the one that the run had", a.keyName(), a.url)
	}
	return a, nil
}

// parseBase does not quote a bad URL, which may be a key in the wrong variable.
func parseBase(address string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimRight(address, "/"))
	switch {
	case err != nil || base.Hostname() == "" || (base.Scheme != "http" && base.Scheme != "https"):
		return nil, errors.New("must be like https://HOST/PATH")
	case base.User != nil || strings.ContainsAny(address, "?#"):
		return nil, errors.New("is written to the ledger, so it cannot hold a password or a query")
	}
	base.Host = strings.ToLower(base.Host)
	return base, nil
}

func (a *account) readHeaders(p *profile.Profile) error {
	a.headers, a.secrets = http.Header{}, map[string]string{}
	for name, setting := range p.Headers {
		value, err := setting.Resolve(getenv)
		if err != nil {
			return fmt.Errorf("%w; the %s header needs it", err, name)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the %s header would hold a control character; check %s", name, strings.Join(setting.Variables(), ", "))
		}
		a.headers.Set(name, value)
		// Looked up by the chosen alternative alone, so that an unused variable changes nothing.
		for _, variable := range setting.Variables() {
			if secret := getenv(variable); secret != "" && strings.Contains(value, secret) {
				a.secrets[variable] = secret
			}
		}
		if len(setting.Variables()) == 0 && isCredential(name) {
			a.secrets["the "+name+" header"] = value[strings.LastIndex(value, " ")+1:]
		}
	}
	return nil
}

func isCredential(header string) bool {
	return slices.ContainsFunc([]string{"auth", "key", "token", "secret", "cookie"}, func(word string) bool {
		return strings.Contains(strings.ToLower(header), word)
	})
}

// fingerprint identifies the key together with the place that it is for.
func (a account) fingerprint() string {
	mac := hmac.New(sha256.New, fmt.Appendf(nil, "%q", slices.Sorted(maps.Values(a.secrets))))
	fmt.Fprintf(mac, "%q %q", a.url, a.vars)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

func (a account) keyName() string {
	if len(a.secrets) == 0 {
		return "this profile"
	}
	return "the key in " + strings.Join(slices.Sorted(maps.Keys(a.secrets)), " and ")
}

func (a account) redact(message string) string {
	for _, secret := range a.secrets {
		if len(secret) > 3 { // A shorter one is a stand-in, and would garble every message.
			message = strings.ReplaceAll(message, secret, "[key]")
		}
	}
	return message
}

func (a account) isLoopback() bool {
	host := a.url.Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
