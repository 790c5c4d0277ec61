package placer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store/ledger"
)

const (
	// A task's ID is a count of milliseconds in this base. IDs made from the clock
	// stay unique even if the store is lost, which monitors and the agent rely on.
	idBase = 32
	// admitTimeout is how long a submission waits for an agent that may be away.
	admitTimeout = 2 * time.Second
)

func (p *Placer) submit(ctx context.Context, caller api.Caller, in *api.SubmitInput) (api.Tasks, error) {
	requests := in.Body.Tasks
	for i := range requests {
		if err := requests[i].Validate(); err != nil {
			return api.Tasks{}, api.Refuse("task %d (%q): %v", i+1, requests[i].Name, err)
		}
		// Its order must fit a message, and JSON writes some characters as six.
		if encoded, _ := json.Marshal(&requests[i]); len(encoded) > bus.MaxPageBytes {
			return api.Tasks{}, api.Refuse("task %d (%q) is larger than %d KiB as JSON", i+1, requests[i].Name, bus.MaxPageBytes>>10)
		}
		if requests[i].Priority > 0 && caller.Role != api.Operator {
			return api.Tasks{}, api.Refuse("task %d (%q): only an operator may give a priority above 0", i+1, requests[i].Name)
		}
	}
	key, digest := "", []byte(nil)
	if in.Key != "" {
		encoded, _ := json.Marshal(requests)
		key, digest = caller.User+"\x00"+in.Key, new(sha256.Sum256(encoded))[:]
	}

	var ids []string
	var err error
	// This only spares the agent what would be refused: the command below checks again.
	p.peek(func(c *control.Control) {
		if ids, err = p.submitted(key, digest); err == nil && ids == nil {
			err = c.Check(caller.User, requests)
		}
	})
	if err == nil && ids == nil {
		err = p.admit(ctx, requests)
	}
	if err != nil {
		return api.Tasks{}, err
	}
	err = p.command(ctx, func(c *control.Control, now time.Time) (err error) {
		// Its twin may have come in meanwhile.
		if ids, err = p.submitted(key, digest); err != nil || ids != nil {
			return err
		}
		ids = p.newIDs(now, len(requests))
		if err = c.Submit(now, caller.User, ids, requests); err == nil && key != "" {
			p.submissions[key] = ledger.Submission{At: now, Digest: digest, IDs: ids}
		}
		return err
	})
	if err != nil {
		return api.Tasks{}, err
	}
	tasks, err := p.tasks(ids)
	return api.Tasks{Tasks: tasks}, err
}

// submitted returns the IDs of the tasks that were already queued under an idempotency key.
func (p *Placer) submitted(key string, digest []byte) (ids []string, err error) {
	if key == "" {
		return nil, nil
	}
	earlier, found := p.submissions[key]
	if !found {
		earlier, found, err = p.ledger.Submission(key)
	}
	if found && !bytes.Equal(earlier.Digest, digest) {
		return nil, api.Refuse("that idempotency key was already used for other tasks")
	}
	return earlier.IDs, err
}

func (p *Placer) newIDs(now time.Time, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		p.lastID = max(p.lastID+1, now.UnixMilli())
		ids[i] = strconv.FormatInt(p.lastID, idBase)
	}
	return ids
}

// admit has the agent check images and parameter names. With the agent away
// the tasks are taken all the same, and are checked when they are sized.
func (p *Placer) admit(ctx context.Context, requests []cluster.Request) error {
	var distinct []cluster.Workload
	seen := map[string]bool{}
	for i := range requests {
		workload := requests[i].Workload
		if key := fmt.Sprintf("%q%q%q", workload.Category, workload.Image, slices.Sorted(maps.Keys(workload.Params))); !seen[key] {
			seen[key], distinct = true, append(distinct, workload)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	for chunk := range bus.Chunks(distinct) {
		_, err := bus.Admit.Ask(ctx, p.conn, chunk)
		if refusal, refused := errors.AsType[*bus.Refusal](err); refused {
			return refusal
		}
	}
	return nil
}
