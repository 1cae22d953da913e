-- A pairing that has reported. It stays when the pairing ends, so that no next owner of
-- the id gets its readings. The triggers keep cost at the sum of its series' and blocks'.
CREATE TABLE reading_owners (
    id      INTEGER PRIMARY KEY,
    serial  TEXT NOT NULL UNIQUE,
    node_id TEXT NOT NULL,
    cursor  TEXT NOT NULL,
    cost    INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE reading_series (
    id           INTEGER PRIMARY KEY,
    owner        INTEGER NOT NULL,
    name         TEXT NOT NULL,
    cost         INTEGER NOT NULL,
    latest_at    INTEGER NOT NULL,
    latest_value BLOB NOT NULL,
    tail         BLOB NOT NULL,
    UNIQUE (owner, name)
) STRICT;

CREATE TABLE reading_blocks (
    id       INTEGER PRIMARY KEY,
    owner    INTEGER NOT NULL,
    series   INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    cost     INTEGER NOT NULL,
    summary  BLOB NOT NULL,
    data     BLOB NOT NULL
) STRICT;
CREATE INDEX reading_blocks_by_series ON reading_blocks (series, first_at, last_at);
CREATE INDEX reading_blocks_by_age ON reading_blocks (owner, last_at);

CREATE TRIGGER reading_series_added AFTER INSERT ON reading_series BEGIN
    UPDATE reading_owners SET cost = cost + new.cost WHERE id = new.owner;
END;
CREATE TRIGGER reading_series_changed AFTER UPDATE ON reading_series WHEN new.cost != old.cost BEGIN
    UPDATE reading_owners SET cost = cost + new.cost - old.cost WHERE id = new.owner;
END;
CREATE TRIGGER reading_series_deleted AFTER DELETE ON reading_series BEGIN
    DELETE FROM reading_blocks WHERE series = old.id;
    UPDATE reading_owners SET cost = cost - old.cost WHERE id = old.owner;
END;
CREATE TRIGGER reading_block_added AFTER INSERT ON reading_blocks BEGIN
    UPDATE reading_owners SET cost = cost + new.cost WHERE id = new.owner;
END;
CREATE TRIGGER reading_block_deleted AFTER DELETE ON reading_blocks BEGIN
    UPDATE reading_owners SET cost = cost - old.cost WHERE id = old.owner;
END;
