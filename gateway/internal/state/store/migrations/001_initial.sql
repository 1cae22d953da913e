CREATE TABLE nodes (
    id         TEXT PRIMARY KEY,
    token_hash BLOB NOT NULL, -- SHA-256
    record     TEXT NOT NULL  -- pairing.Node
) STRICT, WITHOUT ROWID;

-- A hold has an address, and the tombstone of a token has a hash.
CREATE TABLE blocks (
    node_id    TEXT NOT NULL,
    address    TEXT NOT NULL,
    token_hash BLOB NOT NULL,
    until_ms   INTEGER, -- NULL: for good
    PRIMARY KEY (node_id, address, token_hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE adoptions (
    record TEXT NOT NULL -- pairing.Request
) STRICT;

CREATE TABLE settings (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- Each topic is a ring of its own, so that noise cannot push out decisions.
CREATE TABLE events (
    topic   TEXT NOT NULL,
    slot    INTEGER NOT NULL,
    seq     INTEGER NOT NULL, -- orders all topics
    at_ms   INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    node_id TEXT NOT NULL,
    address TEXT NOT NULL,
    reason  TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (topic, slot)
) STRICT, WITHOUT ROWID;

-- Tells gateways of one name apart. It is no secret.
INSERT INTO settings VALUES ('gatewayId', json_quote(lower(hex(randomblob(3)))));

CREATE TABLE sessions (
    key        TEXT PRIMARY KEY,
    updated_ms INTEGER NOT NULL,
    label      TEXT NOT NULL,
    creator    TEXT NOT NULL,
    record     TEXT NOT NULL -- chat.Session
) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_by_age ON sessions (updated_ms);
CREATE INDEX sessions_by_label ON sessions (label) WHERE label != '';
CREATE INDEX sessions_by_creator ON sessions (creator);

-- The body is last, so that a row can be measured without reading its images.
CREATE TABLE messages (
    id         INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    turn       INTEGER NOT NULL,
    size       INTEGER NOT NULL,
    brief      BLOB,
    body       BLOB NOT NULL -- agent.Message, as JSON
) STRICT;
CREATE INDEX messages_in_order ON messages (session_id, turn);

CREATE TABLE open_runs (
    session_id TEXT NOT NULL,
    turn       INTEGER NOT NULL,
    record     TEXT NOT NULL, -- chat.OpenRun
    PRIMARY KEY (session_id, turn)
) STRICT, WITHOUT ROWID;

CREATE TABLE devices (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL -- pairing.Device
) STRICT, WITHOUT ROWID;
