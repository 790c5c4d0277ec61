package performance

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// PutModels commits models by name, each in place of its earlier bytes.
func (s *Store) PutModels(models map[string][]byte) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		for _, name := range slices.Sorted(maps.Keys(models)) {
			if err := tx.Bucket(modelsBucket).Put([]byte(name), seal(models[name])); err != nil {
				return err
			}
		}
		return nil
	})
}

// EachModel visits every stored model.
func (s *Store) EachModel(visit func(model []byte) error) error {
	return s.explain(s.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(modelsBucket).ForEach(func(name, sealed []byte) error {
			model, err := unseal(sealed)
			if err == nil {
				err = visit(bytes.Clone(model))
			}
			if err != nil {
				return fmt.Errorf("the model %q: %w", name, err)
			}
			return nil
		})
	}))
}

var trainedKey = []byte("trained on schedule")

// LastTraining returns the time that [Store.SetLastTraining] recorded, or zero.
func (s *Store) LastTraining() (at time.Time, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		if value := tx.Bucket(notesBucket).Get(trainedKey); value != nil {
			at = time.UnixMilli(number(value))
		}
		return nil
	})
	return at, err
}

// SetLastTraining records that no scheduled training up to a time is owed.
func (s *Store) SetLastTraining(at time.Time) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(notesBucket).Put(trainedKey, appendNumber(nil, at.UnixMilli()))
	})
}
