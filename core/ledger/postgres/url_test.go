package postgres

import (
	"strings"
	"testing"

	"github.com/reaper/reaper/core/ledger"
	"github.com/reaper/reaper/internal/test/pgrig"
	"github.com/reaper/reaper/internal/test/rig"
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

func TestAURLThatWasWrittenForLibpqWorks(t *testing.T) {
	t.Parallel()
	url := pgrig.Shared(t).Ledger(t)
	s := open(t, url+"&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=9000"+
		"&gssencmode=disable&sslcompression=0&load_balance_hosts=random&fallback_application_name=fleet")
	var name string
	if err := s.pool.QueryRow(t.Context(), `SHOW application_name`).Scan(&name); err != nil || name != "fleet" {
		t.Errorf("the application is %q: %v", name, err)
	}
	for _, parameter := range []string{"gssencmode=require", "sslcrl=revoked.pem", "hostaddr=127.0.0.1", "keepalives_idle=soon"} {
		key, _, _ := strings.Cut(parameter, "=")
		if _, _, err := parseURL(url + "&" + parameter); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s gave %v", parameter, err)
		}
	}
}

// These are what is usually advised for a pooler.
func TestEveryQueryModeCanRemove(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"exec", "simple_protocol", "cache_statement", "describe_exec&description_cache_capacity=0"} {
		done, err := open(t, pgrig.Shared(t).Ledger(t)+"&default_query_exec_mode="+mode).Announce(t.Context(), ledger.Removal{})
		if err != nil {
			t.Fatalf("%s: %v", mode, err)
		}
		done()
	}
}
