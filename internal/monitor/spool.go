package monitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
)

// spool keeps each batch of samples as a file until JetStream has it. The
// files are not synced: the agent drops one that a power cut has torn.
type spool struct {
	dir     string
	limit   int64
	log     *slog.Logger
	sendNow signal

	bytes, droppedBytes atomic.Int64

	mutex    sync.Mutex
	files    []spooled // oldest first
	dropping bool
}

type spooled struct {
	name  string
	bytes int64
}

// onDisk rounds a file's size up to the blocks that it takes.
func onDisk(bytes int64) int64 { return (bytes + 4095) &^ 4095 }

func openSpool(dir string, limit int64, log *slog.Logger) (*spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	s := &spool{dir: dir, limit: limit, log: log, sendNow: newSignal()}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			s.push(entry.Name(), info.Size())
		}
	}
	return s, err
}

func (s *spool) add(batch cluster.Batch) error {
	data, err := batch.MarshalBinary()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%016x-%016x", batch.Incarnation, batch.Counter)
	if err := os.WriteFile(filepath.Join(s.dir, name), data, 0o600); err != nil {
		_ = os.Remove(filepath.Join(s.dir, name))
		return err
	}
	s.push(name, int64(len(data)))
	s.sendNow.raise()
	return nil
}

func (s *spool) push(name string, size int64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.files = append(s.files, spooled{name, onDisk(size)})
	for s.bytes.Add(onDisk(size)); s.bytes.Load() > s.limit && len(s.files) > 1; s.pop() {
		s.droppedBytes.Add(s.files[0].bytes)
		if !s.dropping {
			s.log.Warn("the spool is full, so the oldest samples are dropped", "limit_bytes", s.limit)
			s.dropping = true
		}
	}
}

// pop deletes the oldest file. The caller holds the mutex.
func (s *spool) pop() {
	_ = os.Remove(filepath.Join(s.dir, s.files[0].name)) // sending it again after a restart does no harm
	s.bytes.Add(-s.files[0].bytes)
	s.files = s.files[1:]
}

func (s *spool) oldest() (name string, found bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.files) == 0 {
		s.dropping = false
		return "", false
	}
	return s.files[0].name, true
}

func (s *spool) isEmpty() bool {
	_, found := s.oldest()
	return !found
}

// drain sends the batches in order, and stops at the first that must wait.
func (s *spool) drain(send func(batch []byte) error) error {
	for name, found := s.oldest(); found; name, found = s.oldest() {
		data, err := os.ReadFile(filepath.Join(s.dir, name))
		if err == nil {
			if err = send(data); err != nil && !isRefusal(err) {
				return err
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Warn("dropped a batch of samples", "error", err)
		}
		s.mutex.Lock()
		if s.files[0].name == name { // unless a full spool has dropped it meanwhile
			s.pop()
		}
		s.mutex.Unlock()
	}
	return nil
}

// sendSamples empties the spool whenever it can.
func (m *Monitor) sendSamples() {
	for delays := newDelays(); ; {
		delay := m.config.SampleInterval
		err := m.spool.drain(func(batch []byte) error {
			ctx, cancel := context.WithTimeout(m.life, answerTimeout)
			defer cancel()
			return bus.PublishSamples(ctx, m.conn, batch)
		})
		if err != nil {
			delay = delays.NextBackOff()
		} else {
			delays.Reset()
			m.update(func() {})
		}
		if !m.pause(delay, m.spool.sendNow) {
			return
		}
	}
}
