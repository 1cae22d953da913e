package store

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/pairing"
)

// LoadPairing implements [pairing.Store].
func (s *Store) LoadPairing() (pairing.Change, error) {
	nodes, nodesErr := queryAll(s.writer, scanNode, "SELECT token_hash, record FROM nodes")
	blocks, blocksErr := queryAll(s.writer, scanBlock, "SELECT node_id, address, token_hash, until_ms FROM blocks")
	adoptions, adoptionsErr := queryAll(s.writer, scanJSON[pairing.Request], "SELECT record FROM adoptions ORDER BY rowid")
	devices, devicesErr := queryAll(s.writer, scanJSON[pairing.Device], "SELECT record FROM devices")
	var retirements []pairing.Retirement
	var retirementsErr error
	if s.format >= 2 {
		retirements, retirementsErr = queryAll(s.writer, scanJSON[pairing.Retirement], "SELECT record FROM retirements")
	}
	var invites []pairing.Invite
	var invitesErr error
	if s.format >= 5 {
		invites, invitesErr = queryAll(s.writer, scanInvite, "SELECT secret_hash, record FROM invites")
	}
	if err := errors.Join(nodesErr, blocksErr, adoptionsErr, devicesErr, retirementsErr, invitesErr); err != nil {
		return pairing.Change{}, fmt.Errorf("the database %s is damaged: %w", s.path, err)
	}
	return pairing.Change{Nodes: nodes, Blocks: blocks, Adoptions: adoptions, Devices: devices, Retirements: retirements, Invites: invites}, nil
}

// SavePairing implements [pairing.Store].
func (s *Store) SavePairing(change pairing.Change) error {
	return s.write(func(tx *sql.Tx) error { return savePairing(tx, change) })
}

func savePairing(tx *sql.Tx, change pairing.Change) error {
	for _, handover := range change.Handovers {
		if err := transcript.HandOver(&chatTx{tx: tx}, handover.From, handover.To); err != nil {
			return err
		}
	}
	if err := execEach(tx, "REPLACE INTO nodes VALUES (?, ?, ?)", change.Nodes, func(node *pairing.Node) []any {
		return []any{node.NodeID, node.Token[:], asJSON{node}}
	}); err != nil {
		return err
	}
	if err := execEach(tx, "DELETE FROM nodes WHERE id = ?", change.DeleteNodes, func(id string) []any { return []any{id} }); err != nil {
		return err
	}
	if err := execEach(tx, "REPLACE INTO devices VALUES (?, ?)", change.Devices, func(d pairing.Device) []any { return []any{d.ID, asJSON{d}} }); err != nil {
		return err
	}
	if err := execEach(tx, "REPLACE INTO retirements VALUES (?, ?, ?)", change.Retirements, func(r pairing.Retirement) []any {
		return []any{r.NodeID, r.Name, asJSON{r}}
	}); err != nil {
		return err
	}
	if err := execEach(tx, "DELETE FROM invites WHERE id = ?", change.DeleteInvites, func(i pairing.Invite) []any { return []any{i.ID} }); err != nil {
		return err
	}
	if err := execEach(tx, "REPLACE INTO invites VALUES (?, ?, ?)", change.Invites, func(i pairing.Invite) []any {
		return []any{i.ID, i.Secret[:], asJSON{i}}
	}); err != nil {
		return err
	}
	if err := execEach(tx, "DELETE FROM blocks WHERE (node_id, address, token_hash) = (?, ?, ?)", change.DeleteBlocks, blockKey); err != nil {
		return err
	}
	if err := execEach(tx, "REPLACE INTO blocks VALUES (?, ?, ?, ?)", change.Blocks, func(block pairing.Block) []any {
		return append(blockKey(block), sql.NullInt64{Int64: block.Until.UnixMilli(), Valid: !block.Until.IsZero()})
	}); err != nil || change.Adoptions == nil {
		return err
	}
	if _, err := tx.Exec("DELETE FROM adoptions"); err != nil {
		return err
	}
	return execEach(tx, "INSERT INTO adoptions VALUES (?)", change.Adoptions, func(r pairing.Request) []any { return []any{asJSON{r}} })
}

func blockKey(block pairing.Block) []any {
	address, _ := block.Addr.MarshalText() // Never fails, and is empty for no address.
	return []any{block.NodeID, string(address), block.Token[:]}
}

func scanJSON[T any](rows *sql.Rows, into *T) error { return rows.Scan(asJSON{into}) }

func scanNode(rows *sql.Rows, node **pairing.Node) error {
	var hash []byte
	*node = new(pairing.Node)
	err := rows.Scan(&hash, asJSON{*node})
	copy((*node).Token[:], hash)
	return err
}

func scanInvite(rows *sql.Rows, invite *pairing.Invite) error {
	var hash []byte
	err := rows.Scan(&hash, asJSON{invite})
	copy(invite.Secret[:], hash)
	return err
}

func scanBlock(rows *sql.Rows, block *pairing.Block) error {
	var address, hash []byte
	var until sql.NullInt64
	if err := rows.Scan(&block.NodeID, &address, &hash, &until); err != nil {
		return err
	}
	copy(block.Token[:], hash)
	if until.Valid {
		block.Until = time.UnixMilli(until.Int64)
	}
	return block.Addr.UnmarshalText(address)
}
