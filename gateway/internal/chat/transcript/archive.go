package transcript

// Archive keeps the messages of id, which were those of a session, within the
// operator's reach. It returns the archive's key, or "" if there are none.
func Archive(tx Tx, from *Session, id string) (string, error) {
	last, err := tx.LastTurn(id)
	if last == 0 || err != nil {
		return "", err
	}
	kept := NewSession(ArchivePrefix + id)
	kept.ID, kept.DisplayName = id, from.Key
	return kept.Key, tx.Save(kept)
}

// HandOver gives the sessions that are private to one id to another. If to is
// empty it archives them, so that the id's next owner finds none.
func HandOver(tx Tx, from, to string) error {
	sessions, err := tx.PrivateTo(from)
	if err != nil {
		return err
	}
	for _, session := range sessions {
		if err := tx.Remove(session.Key); err != nil {
			return err
		}
		if to == "" {
			_, err = Archive(tx, &session, session.ID)
		} else {
			session.Key = Rekey(session.Key, from, to)
			err = tx.Save(&session)
		}
		if err != nil {
			return err
		}
	}
	return tx.ChangeCreator(from, to)
}
