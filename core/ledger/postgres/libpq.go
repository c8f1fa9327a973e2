package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

// takeLibpqParameters deals with the parameters of libpq that pgx would send to the server as settings.
func takeLibpqParameters(server *pgx.ConnConfig) error {
	take := func(key string) string {
		defer delete(server.RuntimeParams, key)
		return server.RuntimeParams[key]
	}
	fallback := take("fallback_application_name")
	server.RuntimeParams["application_name"] = cmp.Or(server.RuntimeParams["application_name"], fallback, "reaper")
	// Every call has its own time limit, and hosts are tried in their order.
	for _, key := range []string{"sslcompression", "load_balance_hosts", "tcp_user_timeout", "gsslib", "gssdelegation"} {
		take(key)
	}
	// To pass over these would reach another server than was asked for, or protect less.
	if take("gssencmode") == "require" {
		return errors.New("gssencmode=require in the ledger's URL is not supported; use sslmode")
	}
	if version := take("ssl_min_protocol_version"); version == "TLSv1.3" {
		return fmt.Errorf("ssl_min_protocol_version=%s in the ledger's URL is not supported; require it at the server", version)
	}
	for _, key := range []string{"hostaddr", "requirepeer", "requiressl", "sslcrl", "sslcrldir", "ssl_max_protocol_version"} {
		if take(key) != "" {
			return fmt.Errorf("%s in the ledger's URL is not supported; leave it out", key)
		}
	}

	keepAlive := map[string]int{"keepalives": 1, "keepalives_idle": 0, "keepalives_interval": 0, "keepalives_count": 0}
	for key := range keepAlive {
		if value := take(key); value != "" {
			number, err := strconv.ParseUint(value, 10, 31)
			if err != nil {
				return fmt.Errorf("%s in the ledger's URL must be a whole number", key)
			}
			keepAlive[key] = int(number)
		}
	}
	dialer := net.Dialer{Timeout: server.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable: keepAlive["keepalives"] != 0, Count: keepAlive["keepalives_count"],
		Idle: time.Duration(keepAlive["keepalives_idle"]) * time.Second, Interval: time.Duration(keepAlive["keepalives_interval"]) * time.Second,
	}}
	server.DialFunc = dialer.DialContext
	return nil
}
