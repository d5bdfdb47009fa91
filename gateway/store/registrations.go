package store

import "irca/internal/sqlite"

// An Instance is one enrolled sidecar.
type Instance struct {
	ID           string
	Node         string
	PublicKey    []byte
	Serving      bool
	Registration []byte // its latest wire.Registration, or nil
}

// Instances returns every instance of a node whose key is not retired.
func (s *Store) Instances() (instances []Instance, err error) {
	err = s.Read(func(tx *sqlite.Tx) error {
		return tx.Each(`SELECT id, node, public_key, serving, registration FROM instances WHERE NOT retired AND node NOT LIKE 'operator/%'`, func(row sqlite.Scanner) error {
			var i Instance
			err := row.Scan(&i.ID, &i.Node, &i.PublicKey, &i.Serving, &i.Registration)
			instances = append(instances, i)
			return err
		})
	})
	return instances, err
}

// Pins returns the pinned definition digests, by node and then by tool.
func (s *Store) Pins() (map[string]map[string]string, error) {
	pins := map[string]map[string]string{}
	return pins, s.Read(func(tx *sqlite.Tx) error {
		return tx.Each(`SELECT node, name, digest FROM pins`, func(row sqlite.Scanner) error {
			var node, name, digest string
			err := row.Scan(&node, &name, &digest)
			if pins[node] == nil {
				pins[node] = map[string]string{}
			}
			pins[node][name] = digest
			return err
		})
	})
}

// Register stores an instance's registration, and replaces its node's pins unless pins is nil.
func (s *Store) Register(node, instance string, registration []byte, pins map[string]string) error {
	return s.Write(func(tx *sqlite.Tx) error {
		if _, err := tx.Exec(`UPDATE instances SET serving = 1, registration = ? WHERE id = ?`, registration, instance); err != nil || pins == nil {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM pins WHERE node = ?`, node); err != nil {
			return err
		}
		for name, digest := range pins {
			if _, err := tx.Exec(`INSERT INTO pins VALUES (?, ?, ?)`, node, name, digest); err != nil {
				return err
			}
		}
		return nil
	})
}

// Deregister notes that an instance has stopped serving. With forget, its registration goes too.
func (s *Store) Deregister(instance string, forget bool) error {
	return s.Write(func(tx *sqlite.Tx) error {
		_, err := tx.Exec(`UPDATE instances SET serving = 0, registration = iif(?, NULL, registration) WHERE id = ?`, forget, instance)
		return err
	})
}
