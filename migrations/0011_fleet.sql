CREATE TABLE machines (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

-- A lock file that is kept, and judged again when something changes. Its id is the serial of the event that saved it.
CREATE TABLE environments (
    name TEXT PRIMARY KEY,
    id BIGINT NOT NULL,
    channel_id BIGINT NOT NULL REFERENCES channels (id) ON DELETE CASCADE,
    scope TEXT NOT NULL,
    saved_at BIGINT NOT NULL,
    saved_by TEXT NOT NULL,
    -- It is to be judged while revision is above judged_revision. The journal up to seen_serial has been counted in,
    -- and at due_at it rises whatever the journal says.
    revision BIGINT NOT NULL,
    judged_revision BIGINT NOT NULL,
    seen_serial BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    judged_at BIGINT NOT NULL,
    -- These four are JSON: how it fares on each machine, the errors that the journal has told of, all findings, and
    -- the lock file.
    standings TEXT NOT NULL,
    known_errors TEXT NOT NULL,
    report TEXT NOT NULL,
    input TEXT NOT NULL
);

-- Every release that an environment's lock file names. No retention prunes them.
CREATE TABLE environment_releases (
    environment TEXT NOT NULL REFERENCES environments (name) ON DELETE CASCADE,
    project TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (environment, project, version)
);
CREATE INDEX environment_releases_by_project ON environment_releases (project);

-- The fetched files that an environment keeps from being evicted.
CREATE TABLE environment_files (
    environment TEXT NOT NULL REFERENCES environments (name) ON DELETE CASCADE,
    url_key TEXT NOT NULL,
    PRIMARY KEY (environment, url_key)
);
CREATE INDEX environment_files_by_key ON environment_files (url_key);

-- What environments are judged by, as gzipped JSON. The reader says which version of the code made it.
CREATE TABLE wheel_facts (
    sha256 TEXT PRIMARY KEY,
    reader TEXT NOT NULL,
    facts BYTEA NOT NULL
);

-- A check that someone has asked for. Its request is emptied when it gets its outcome. No backup holds these.
CREATE TABLE checks (
    id TEXT PRIMARY KEY,
    channel_id BIGINT NOT NULL REFERENCES channels (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    outcome TEXT,
    request TEXT NOT NULL
);
