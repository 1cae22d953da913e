-- Who sees a session: 'archived:', 'node-ID' for a private one, or else everyone.
-- It goes by bytes, since an id may hold any character.
DROP INDEX sessions_by_owner;
ALTER TABLE sessions ADD COLUMN audience BLOB GENERATED ALWAYS AS (CASE
    WHEN key GLOB 'archived:*' THEN CAST('archived:' AS BLOB)
    WHEN key GLOB 'agent:*' AND substr(key, 7 + instr(substr(key, 7), ':'), 5) = 'node-'
        THEN substr(CAST(key AS BLOB), 7 + instr(substr(CAST(key AS BLOB), 7), x'3a'))
    ELSE x''
END) VIRTUAL;
CREATE INDEX sessions_by_audience ON sessions (audience, updated_ms);
DROP INDEX sessions_by_age;
CREATE INDEX live_sessions_by_age ON sessions (updated_ms) WHERE key NOT GLOB 'archived:*';

-- Each author's stored bytes. Earlier and imported messages have no author.
ALTER TABLE messages ADD COLUMN author TEXT;
CREATE TABLE usage (
    author TEXT PRIMARY KEY,
    bytes  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER message_added AFTER INSERT ON messages WHEN NEW.author IS NOT NULL BEGIN
    INSERT INTO usage VALUES (NEW.author, NEW.size + coalesce(length(NEW.brief), 0))
    ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER message_erased AFTER DELETE ON messages WHEN OLD.author IS NOT NULL BEGIN
    UPDATE usage SET bytes = bytes - OLD.size - coalesce(length(OLD.brief), 0) WHERE author = OLD.author;
END;
