package postgres

import (
	"strings"
	"testing"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/rig"
	"github.com/reaper/reaper/internal/rig/pgrig"
	"github.com/reaper/reaper/sdk"
)

func TestErrorsNameTheCauseAndNotThePassword(t *testing.T) {
	t.Parallel()
	at := "@" + pgrig.Shared(t).Address + "/postgres"
	for url, cause := range map[string]string{
		"postgres://reaper:s3cret" + at:                               "password authentication failed",
		"postgres://reaper" + at + "?password=s3cret":                 "password authentication failed",
		"postgres://reaper:s3cret" + at + "?sslmode=maybe":            "sslmode is invalid",
		"postgres://reaper" + at + "?sslmode=maybe&password=s3cret":   "sslmode is invalid",
		"postgres://reaper:s3cret" + at + "?sslmode=require":          "refused TLS",
		"postgres://reaper:s3cret" + at + "?claim_period=soon":        "claim_period",
		"postgres://reaper:s3cret" + at + "?pool_max_conns=many":      "pool_max_conns",
		"postgres://reaper:s3cret@127.0.0.1:port/postgres":            "invalid port",
		"postgres://reaper:a@s3cret" + at:                             "percent-encode",
		"postgres://reaper:123/s3cret" + at:                           "percent-encode",
		"postgres://reaper:a?s3cret" + at:                             "percent-encode",
		"postgres://reaper:%s3cret" + at:                              "percent-encode",
		"postgres://reaper" + at + "?password=a&s3cret":               "percent-encode",
		"postgres://reaper" + at + "&password=s3cret":                 "out of place",
		"postgres://reaper" + at + "?sslmode=disable;password=s3cret": "out of place",
		"postgres://reaper" + at + " password=s3cret":                 "out of place",
		"postgres://reaper" + at + "?sslpassword=a&password=s3cret":   "password authentication failed",
		"postgres://reaper:password=s3cret" + at:                      "password authentication failed",
		"mysql://reaper:s3cret" + at:                                  "postgres://USER@HOST/DATABASE",
		"host=127.0.0.1 password=s3cret":                              "postgres://USER@HOST/DATABASE",
		"postgres://reaper:" + pgrig.Password + at + "-nonexistent":   "does not exist",
	} {
		s, err := Open(t.Context(), url, t.TempDir())
		if err == nil {
			_, err = s.Runs(t.Context(), ledger.Query{})
			rig.Check(t, s.Close())
		}
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), pgrig.Password) {
			t.Errorf("%s: got %v, want %q", url, err, cause)
		} else if cause == "password authentication failed" && sdk.Classify(err).Class != sdk.Permanent {
			t.Errorf("%s would be tried again", url)
		}
	}
}

func FuzzPasswordStaysOutOfTheURLsOtherParts(f *testing.F) {
	for _, around := range []string{"", "@", "/", "1/", "?a=", "#", "%", ":", " ", ",", "[", "\n"} {
		f.Add(around, around)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		config, _, err := parseURL("postgres://reaper:" + before + "s3cret" + after + "@127.0.0.1/fleet")
		if err != nil && strings.Contains(err.Error(), "s3cret") {
			t.Fatal(err)
		}
		if err == nil && (config.ConnConfig.User != "reaper" || config.ConnConfig.Host != "127.0.0.1" || config.ConnConfig.Database != "fleet") {
			t.Fatalf("read as %s@%s/%s", config.ConnConfig.User, config.ConnConfig.Host, config.ConnConfig.Database)
		}
	})
}
