-- Written for PostgreSQL. For SQLite, the two type names that differ are swapped when it is run.
-- Times are microseconds since 1970, and flags are 0 or 1.

CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE journal (
    serial BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    channel TEXT,
    project TEXT,
    detail TEXT NOT NULL,
    source TEXT
);
CREATE INDEX journal_by_project ON journal (project, serial);

CREATE TABLE channels (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL
);

-- Stored bytes. Every upload gets a key of its own, so removing an old copy never touches a new one.
CREATE TABLE blobs (
    sha256 TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    object_key TEXT NOT NULL,
    damaged BIGINT NOT NULL
);

-- Keys that no blob names: handed to a server for its uploads, or (with no owner) waiting to be removed.
CREATE TABLE loose_objects (
    object_key TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    multipart_id TEXT
);

CREATE TABLE core_metadata (
    sha256 TEXT PRIMARY KEY,
    content BYTEA NOT NULL
);

-- Facts read from an archive, never updated.
CREATE TABLE files (
    id BIGINT PRIMARY KEY,
    sha256 TEXT NOT NULL,
    filename TEXT NOT NULL,
    display_name TEXT NOT NULL,
    size BIGINT NOT NULL,
    metadata_sha256 TEXT NOT NULL,
    requires_python TEXT,
    summary TEXT,
    exact_pins TEXT NOT NULL,
    lacks_local_version BIGINT NOT NULL,
    UNIQUE (sha256, filename)
);

-- A file's place in a channel. The variant is derived from filename and placement, to list a view's projects.
CREATE TABLE entries (
    id BIGINT PRIMARY KEY,
    channel_id BIGINT NOT NULL REFERENCES channels (id),
    file_id BIGINT NOT NULL REFERENCES files (id),
    project TEXT NOT NULL,
    filename TEXT NOT NULL,
    placement TEXT NOT NULL,
    variant TEXT NOT NULL,
    state TEXT NOT NULL,
    expired BIGINT NOT NULL,
    yanked TEXT,
    pinned BIGINT NOT NULL,
    uploaded_at BIGINT NOT NULL,
    added_at BIGINT NOT NULL,
    added_by TEXT NOT NULL,
    removed_at BIGINT
);
CREATE UNIQUE INDEX entries_by_name ON entries (filename, channel_id, placement) WHERE state <> 'replaced';
CREATE INDEX entries_by_project ON entries (project, channel_id, state, variant);
CREATE INDEX entries_by_file ON entries (file_id);
CREATE INDEX entries_in_grace ON entries (removed_at) WHERE removed_at IS NOT NULL AND expired = 0;
CREATE INDEX entries_replaced ON entries (filename) WHERE state = 'replaced';

-- Projects of channels that were deleted. Their names stay hosted, so that no upstream can take them over.
CREATE TABLE retired_projects (
    project TEXT PRIMARY KEY
);

CREATE TABLE downloads (
    entry_id BIGINT NOT NULL REFERENCES entries (id) ON DELETE CASCADE,
    day BIGINT NOT NULL,
    total BIGINT NOT NULL,
    PRIMARY KEY (entry_id, day)
);

-- A token minted for a trusted publisher names it, and lasts no longer than it does.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    secret_sha256 TEXT NOT NULL UNIQUE,
    access TEXT NOT NULL,
    publisher TEXT,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    expires_at BIGINT,
    last_used_at BIGINT
);

CREATE TABLE users (
    name TEXT PRIMARY KEY,
    password_hash TEXT NOT NULL,
    access TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE publishers (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE spent_identity_tokens (
    sha256 TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- Browser sign-ins. The fingerprint is of the credential's stored hash, so a session ends with it.
CREATE TABLE sessions (
    secret_sha256 TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE drops (
    folder TEXT NOT NULL,
    path TEXT NOT NULL,
    channel TEXT,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (folder, path)
);

-- What was last read from each file of a watched folder.
CREATE TABLE watched_files (
    folder TEXT NOT NULL,
    path TEXT NOT NULL,
    stamp TEXT NOT NULL,
    entry_id BIGINT REFERENCES entries (id) ON DELETE SET NULL,
    PRIMARY KEY (folder, path)
);
CREATE INDEX watched_files_by_entry ON watched_files (entry_id);

-- The links are gzipped JSON, or empty where the upstream lacks the project. The source is a hash of its setting.
CREATE TABLE upstream_pages (
    url TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    project TEXT NOT NULL,
    etag TEXT,
    last_modified TEXT,
    fetched_at BIGINT NOT NULL,
    links BYTEA NOT NULL
);
CREATE INDEX upstream_pages_by_project ON upstream_pages (project);

-- Files that were fetched: their URLs go on working when a page drops them, and always give these bytes.
CREATE TABLE upstream_files (
    url_key TEXT NOT NULL,
    source TEXT NOT NULL,
    project TEXT NOT NULL,
    link TEXT NOT NULL,
    PRIMARY KEY (url_key, source)
);
