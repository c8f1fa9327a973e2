-- body is the run, as in an owner file. The other columns are what queries need of it.
CREATE TABLE reaper_runs (
    id       text COLLATE "C" PRIMARY KEY,
    body     json NOT NULL,
    host     text COLLATE "C" NOT NULL,
    parent   text COLLATE "C",
    watchdog text COLLATE "C",
    -- The kinds for which it has selectors.
    selects  text[],
    ended    boolean NOT NULL DEFAULT false,
    -- How far this database's clock was ahead of the host's. Times below are on this clock.
    skew     interval NOT NULL DEFAULT '0',
    deadline timestamptz,
    lease    interval,
    expires  timestamptz,
    -- When a sweeper on another host may first have a reason to end it.
    due      timestamptz GENERATED ALWAYS AS (CASE WHEN ended THEN '-infinity' ELSE least(expires, deadline) END) STORED,
    -- No less than its longest list, which is counted only when this passes the limit.
    added    bigint NOT NULL DEFAULT 0,
    -- The token of the last hold that claimed it.
    claim    text COLLATE "C"
);
CREATE INDEX ON reaper_runs (host);
CREATE INDEX ON reaper_runs (due) WHERE due IS NOT NULL;
CREATE INDEX ON reaper_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX ON reaper_runs (watchdog) WHERE watchdog IS NOT NULL;
CREATE INDEX ON reaper_runs (selects) WHERE selects IS NOT NULL;

CREATE TABLE reaper_names (
    run    text COLLATE "C" REFERENCES reaper_runs ON DELETE CASCADE,
    record integer,
    kind   text COLLATE "C",
    name   text COLLATE "C",
    mark   text NOT NULL,
    seq    bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (run, record, kind, name)
);
CREATE INDEX ON reaper_names (name);

-- A hold lasts while its holder renews it. It is a sweeper's claim, or announces a removal.
CREATE TABLE reaper_holds (
    token   text COLLATE "C" PRIMARY KEY,
    period  interval NOT NULL,
    expires timestamptz NOT NULL,
    removal json
);

CREATE TABLE reaper_receipts (
    seq  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at   timestamptz NOT NULL,
    run  text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    id   text COLLATE "C" NOT NULL,
    body json NOT NULL
);
CREATE INDEX ON reaper_receipts (run);

-- Since when owners have been able to renew. It is unlogged so that a crash or a failover empties it.
CREATE UNLOGGED TABLE reaper_uptime (
    one_row        boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    server_started timestamptz NOT NULL,
    since          timestamptz NOT NULL,
    -- The last time that an owner or a sweeper got through.
    heard          timestamptz NOT NULL
);
