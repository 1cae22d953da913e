-- The interface that asked for an invoke, and what a system.run ran.
ALTER TABLE events ADD COLUMN via TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN program TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN exit_code INTEGER;
