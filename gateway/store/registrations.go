package store

import (
	"errors"
	"maps"
)

// ErrPinsMoved means that another gateway has changed a node's pins since they were read.
var ErrPinsMoved = errors.New("the node's pins have just changed")

// An Instance is one enrolled sidecar.
type Instance struct {
	ID           string
	Node         string
	PublicKey    []byte
	Serving      bool
	Registration []byte // its latest wire.Registration, or nil
}

// Instances returns every instance of a node whose key is not retired.
func (s *Store) Instances() (all []Instance, err error) {
	err = s.read(func(tx transaction) (err error) {
		all, err = instances(tx, `node NOT LIKE 'operator/%'`)
		return err
	})
	return all, err
}

func instances(tx transaction, condition string, args ...any) (all []Instance, err error) {
	err = tx.Each(`SELECT id, node, public_key, serving = 1, registration FROM instances WHERE retired = 0 AND `+condition, func(row scanner) error {
		var i Instance
		err := row.Scan(&i.ID, &i.Node, &i.PublicKey, &i.Serving, &i.Registration)
		all = append(all, i)
		return err
	}, args...)
	return all, err
}

// pinsWhere returns digests by node and then by tool.
func pinsWhere(tx transaction, condition string, args ...any) (map[string]map[string]string, error) {
	pins := map[string]map[string]string{}
	return pins, tx.Each(`SELECT node, name, digest FROM pins WHERE `+condition, func(row scanner) error {
		var node, name, digest string
		err := row.Scan(&node, &name, &digest)
		if pins[node] == nil {
			pins[node] = map[string]string{}
		}
		pins[node][name] = digest
		return err
	}, args...)
}

// Pins returns the pinned definition digests, by node and then by tool.
func (s *Store) Pins() (pins map[string]map[string]string, err error) {
	err = s.read(func(tx transaction) (err error) {
		pins, err = pinsWhere(tx, `true`)
		return err
	})
	return pins, err
}

// Register stores an instance's registration. Unless pins is nil, they replace its
// node's, if no other gateway has changed those from oldPins.
func (s *Store) Register(node, instance string, registration []byte, oldPins, pins map[string]string) error {
	return s.write(func(tx transaction) error {
		if _, err := tx.Exec(`UPDATE instances SET serving = 1, registration = ? WHERE id = ?`, registration, instance); err != nil || pins == nil {
			return err
		}
		stored, err := pinsWhere(tx, `node = ?`, node)
		switch {
		case err != nil, maps.Equal(stored[node], pins):
			return err
		case s.shared != nil && !maps.Equal(stored[node], oldPins):
			return ErrPinsMoved
		}
		changed, gone := maps.Clone(pins), [][]any{}
		for name, was := range stored[node] {
			if digest, stays := pins[name]; !stays {
				gone = append(gone, []any{node, name})
			} else if digest == was {
				delete(changed, name)
			}
		}
		if err := tx.ExecEach(`DELETE FROM pins WHERE node = ? AND name = ?`, gone); err != nil {
			return err
		}
		return setPins(tx, node, changed)
	})
}

// Deregister notes that an instance has stopped serving. With forget, its registration goes too.
func (s *Store) Deregister(instance string, forget bool) error {
	return s.write(func(tx transaction) error {
		_, err := tx.Exec(`UPDATE instances SET serving = 0, registration = CASE WHEN ? THEN NULL ELSE registration END WHERE id = ?`, forget, instance)
		return err
	})
}
