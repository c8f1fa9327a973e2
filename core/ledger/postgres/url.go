package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	claimPeriodKey      = "claim_period"
	defaultClaimPeriod  = 15 * time.Second
	shortestClaimPeriod = time.Second
	connectTimeout      = 5 * time.Second
	// idleTime is short because every owner is a client, and a server has few connections.
	idleTime = 2 * time.Second
)

var (
	// plainURL has no @ but the one after the user, so all parsers agree on where a password ends.
	plainURL = regexp.MustCompile(`^postgres(ql)?://([^/?@]*@)?[^@]*$`)
	// secrets takes all that follows a password parameter, which may hold a stray &.
	secrets = regexp.MustCompile(`(?is)(://[^:/@]*):[^/@]*(@)|[?&][^?&=]*password=.*`)
	// strayPassword would be read as part of the database's name or of a value, which errors quote.
	strayPassword = regexp.MustCompile(`(?i)(^[^?]*|=[^&@]*)password=[^@]*$`)

	errEncoding = errors.New("the ledger's URL cannot be read: percent-encode any of @ / ? & = % and space in its password and parameters")
)

func parseURL(url string) (*pgxpool.Config, time.Duration, error) {
	url = strings.TrimSpace(url) // One that is read from a file ends in a newline.
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, 0, errors.New("the ledger must be a URL such as postgres://USER@HOST/DATABASE; leave it out to use files")
	}
	if !plainURL.MatchString(url) {
		return nil, 0, errEncoding
	}
	if strayPassword.MatchString(url) {
		return nil, 0, errors.New("the ledger's URL has password= out of place: put ? before the first parameter, and & before each other")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx quotes what it cannot read, so it is asked again without the secrets.
		if _, err := pgxpool.ParseConfig(secrets.ReplaceAllString(url, "$1$2")); err != nil {
			return nil, 0, fmt.Errorf("the ledger's URL: %w", err)
		}
		return nil, 0, errEncoding
	}
	server := config.ConnConfig
	server.ConnectTimeout = cmp.Or(server.ConnectTimeout, connectTimeout)
	if err := takeLibpqParameters(server); err != nil {
		return nil, 0, err
	}
	// A pooler such as PgBouncer shares the names of prepared statements among its clients. And in the
	// modes that do not ask the server for the arguments' types, some cannot be encoded.
	if !strings.Contains(url, "default_query_exec_mode=cache_statement") {
		server.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		server.DescriptionCacheCapacity = max(server.DescriptionCacheCapacity, 64)
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, server.ConnectTimeout)
	if !strings.Contains(url, "pool_max_conn_idle_time=") {
		config.MaxConnIdleTime, config.HealthCheckPeriod = idleTime, idleTime/2
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = 4
	}

	claimPeriod, err := time.ParseDuration(cmp.Or(server.RuntimeParams[claimPeriodKey], defaultClaimPeriod.String()))
	if err != nil || claimPeriod < shortestClaimPeriod {
		return nil, 0, fmt.Errorf("%s in the ledger's URL must be a duration of at least %s", claimPeriodKey, shortestClaimPeriod)
	}
	delete(server.RuntimeParams, claimPeriodKey)
	return config, claimPeriod, nil
}
