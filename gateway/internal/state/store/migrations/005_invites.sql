-- From this format on, a node's record may also hold its tags and its invite.
CREATE TABLE invites (
    id          TEXT PRIMARY KEY,
    secret_hash BLOB NOT NULL, -- SHA-256
    record      TEXT NOT NULL  -- pairing.Invite
) STRICT, WITHOUT ROWID;
