-- The actors of a topic each keep their own events: see audit.Surplus. The
-- default makes the events of earlier formats an actor of their own.
ALTER TABLE events ADD COLUMN actor TEXT NOT NULL DEFAULT '(unknown)';
ALTER TABLE events ADD COLUMN subject TEXT NOT NULL DEFAULT '';
