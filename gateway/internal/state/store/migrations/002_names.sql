-- What follows "agent:NAME:" in a key, which is "node-ID" for a private session.
-- It goes by bytes, since an id may hold any character.
CREATE INDEX sessions_by_owner ON sessions
    (substr(CAST(key AS BLOB), 7 + instr(substr(CAST(key AS BLOB), 7), x'3a')));

-- The id and the name of each node that was revoked.
CREATE TABLE retirements (
    node_id TEXT NOT NULL,
    name    TEXT NOT NULL,
    record  TEXT NOT NULL, -- pairing.Retirement
    PRIMARY KEY (node_id, name)
) STRICT, WITHOUT ROWID;

-- Format 1 kept only the dead token of a revoked node, and so only its id.
INSERT INTO retirements
SELECT DISTINCT node_id, '', json_object('nodeId', node_id) FROM blocks
WHERE address = '' AND node_id NOT IN (SELECT id FROM nodes);
