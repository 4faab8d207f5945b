-- What each action did to each entry, so that it can be undone. The action is the serial of its first event.
-- The columns that begin with was_ are NULL for an entry that the action made.
CREATE TABLE undo_steps (
    action BIGINT NOT NULL,
    entry_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    was_state TEXT,
    was_yanked TEXT,
    was_pinned BIGINT,
    was_added_at BIGINT,
    was_removed_at BIGINT,
    was_shown_until BIGINT,
    state TEXT NOT NULL,
    yanked TEXT,
    pinned BIGINT NOT NULL,
    PRIMARY KEY (action, entry_id)
);
CREATE INDEX undo_steps_by_entry ON undo_steps (entry_id, at);

-- What is deleted or pruned gets a step too. History says what it was before. Its action is not known, so it has the
-- negative of its time, which the files of one deletion share.
INSERT INTO undo_steps (action, entry_id, at, was_state, was_yanked, was_pinned, was_added_at, was_removed_at,
                        was_shown_until, state, yanked, pinned)
    SELECT -e.removed_at, e.id, e.removed_at,
        CASE WHEN p.state IS NOT NULL THEN p.state
             WHEN e.state = 'discarded' THEN 'replaced'
             WHEN EXISTS (SELECT 1 FROM past_entries earlier WHERE earlier.id = e.id) THEN 'reverted'
             ELSE 'listed' END,
        e.yanked, e.pinned, e.added_at, COALESCE(p.removed_at, e.removed_at),
        CASE WHEN p.state = 'pruned' THEN e.shown_until ELSE 0 END,
        e.state, e.yanked, e.pinned
    FROM entries e LEFT JOIN past_entries p ON p.id = e.id AND p.shown_until = e.shown_from
    WHERE e.state IN ('deleted', 'discarded', 'pruned') AND e.expired = 0;

-- A file that is rolled back from now on stays on the pages as yanked until shown_until, as a pruned one does.
UPDATE entries SET shown_until = 0 WHERE state = 'reverted';
CREATE INDEX entries_reverted ON entries (project, channel_id, shown_until, shown_from) WHERE state = 'reverted';
CREATE INDEX past_entries_reverted ON past_entries (channel_id, project, shown_until, shown_from) WHERE state = 'reverted';

-- 1 for a file that was imported from somebody else's index. Malware records apply to it.
ALTER TABLE entries ADD COLUMN is_third_party BIGINT NOT NULL DEFAULT 0;
ALTER TABLE past_entries ADD COLUMN is_third_party BIGINT NOT NULL DEFAULT 0;

-- Its id is the serial of its event.
CREATE TABLE blocks (
    id BIGINT PRIMARY KEY,
    definition TEXT NOT NULL
);

-- The advisories that the journal has told of, so that it does so once for each file.
CREATE TABLE reported_advisories (
    channel_id BIGINT NOT NULL REFERENCES channels (id) ON DELETE CASCADE,
    filename TEXT NOT NULL,
    advisory TEXT NOT NULL,
    PRIMARY KEY (channel_id, filename, advisory)
);

-- The channel's gates and upstreams from then on, as JSON. NULL where they were not recorded.
ALTER TABLE inclusions ADD COLUMN settings TEXT;

-- A JSON list with the number of each upstream, by which a dump and a form name its secrets. NULL counts from 1.
ALTER TABLE channels ADD COLUMN upstream_numbers TEXT;
-- A JSON list with the numbers of the upstreams that were set by an admin of only some channels.
ALTER TABLE channels ADD COLUMN limited_upstreams TEXT;

-- The snapshots from this moment on keep the file: that of the request, or of the snapshot through which it came.
-- Which way a file came was not recorded, so each stays with the earliest snapshot that keeps it.
ALTER TABLE upstream_uses ADD COLUMN held_from BIGINT NOT NULL DEFAULT 0;
UPDATE upstream_uses SET held_from = COALESCE((
    SELECT MIN(n.at) FROM snapshots n, upstream_files u
    WHERE n.channel_id = upstream_uses.channel_id AND u.url_key = upstream_uses.url_key
    AND u.source = upstream_uses.source AND n.at >= u.appeared_at AND n.at < upstream_uses.first_at
), first_at);

-- When its upstream's page was first seen not to list it any more.
ALTER TABLE upstream_files ADD COLUMN left_at BIGINT;
-- A JSON list of the earlier times that it was off the page, each as when it left and when it came back.
ALTER TABLE upstream_files ADD COLUMN absences TEXT;

-- The links that have lately left the page, packed as its links are, so that one which returns keeps its age.
ALTER TABLE upstream_pages ADD COLUMN departed BYTEA NOT NULL DEFAULT '';
-- From here on it is the time at which the upstream first had the project. 1 is as good as long ago.
ALTER TABLE upstream_pages RENAME COLUMN was_served TO served_since;
-- Without their validators, pages are read afresh, which shows what has left them.
UPDATE upstream_pages SET etag = NULL, last_modified = NULL,
    -- Empty bytes, which the two databases spell differently. SQLite's SUBSTR of none is NULL.
    departed = CASE WHEN LENGTH(links) = 0 THEN links ELSE SUBSTR(links, 1, 0) END;

-- The upstream files that were downloaded through the snapshots of one moment while their page offered them. Each keeps
-- its name on that page, whatever other builds of that name come later.
CREATE TABLE snapshot_downloads (
    channel_id BIGINT NOT NULL REFERENCES channels (id) ON DELETE CASCADE,
    snapshot_at BIGINT NOT NULL,
    project TEXT NOT NULL,
    url_key TEXT NOT NULL,
    source TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (channel_id, snapshot_at, project, url_key, source)
);
