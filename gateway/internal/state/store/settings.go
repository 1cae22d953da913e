package store

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
)

// KeyGatewayID is the setting that holds a short random name of this gateway.
const KeyGatewayID = "gatewayId"

// Setting reads a stored setting. If there is none, into stays as it is.
func (s *Store) Setting(key string, into any) error {
	err := s.reader.QueryRow("SELECT value FROM settings WHERE key = ?", key).Scan(asJSON{into})
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("cannot read %s from the database %s: %w", key, s.path, err)
	}
	return nil
}

// Secret returns a random secret of that name, which it makes the first time.
func (s *Store) Secret(key string) (secret string, err error) {
	if err := s.Setting(key, &secret); err != nil || secret != "" {
		return secret, err
	}
	secret = rand.Text() + rand.Text()
	return secret, s.SetSetting(key, secret)
}

const setSetting = "REPLACE INTO settings VALUES (?, ?)"

// SetSetting stores a setting.
func (s *Store) SetSetting(key string, value any) error {
	return s.write(func(tx *sql.Tx) error {
		_, err := tx.Exec(setSetting, key, asJSON{value})
		return err
	})
}
