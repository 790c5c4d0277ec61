package agent

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

// commit is runs on their way to the store.
type commit struct {
	runs  []cluster.Run
	added int
	done  chan error
}

// learn returns how many of the runs were new, once those are on disk and the predictor has seen them.
func (a *Agent) learn(ctx context.Context, runs ...cluster.Run) (int, error) {
	pending := &commit{runs: runs, done: make(chan error, 1)}
	select {
	case a.commits <- pending:
		err := <-pending.done
		return pending.added, err
	case <-ctx.Done():
		return 0, errStopping
	}
}

// commitRuns stores, in one transaction, all that arrived during the last. Being the only writer
// of runs, it shows them to the predictor in the order in which a restart will.
func (a *Agent) commitRuns() {
	for {
		select {
		case <-a.ctx.Done():
			return
		case first := <-a.commits:
			group := a.gather(first)
			err := a.commitGroup(group)
			a.report("store runs", err)
			for _, pending := range group {
				pending.done <- err
			}
		}
	}
}

func (a *Agent) gather(group ...*commit) []*commit {
	for {
		select {
		case next := <-a.commits:
			group = append(group, next)
		default:
			return group
		}
	}
}

func (a *Agent) commitGroup(group []*commit) error {
	var runs []cluster.Run
	for _, pending := range group {
		runs = append(runs, pending.runs...)
	}
	added, err := a.store.AddRuns(runs)
	if err != nil {
		return err
	}
	for _, pending := range group {
		for i, run := range pending.runs {
			if added[i] {
				a.predictor.Observe(run)
				pending.added++
			}
		}
		added = added[len(pending.runs):]
		a.metrics.runs.Add(float64(pending.added))
	}
	a.refitDue.raise()
	return nil
}

func (a *Agent) exit(ctx context.Context, exit cluster.Exit) (bus.Nothing, error) {
	if !exit.Attempt.Valid() {
		return bus.Nothing{}, bus.Refuse(fmt.Errorf("%q is not an attempt", exit.Attempt))
	}
	if err := exit.Validate(); err != nil {
		return bus.Nothing{}, bus.Refuse(err)
	}
	// This is no refusal, so the monitor keeps the exit until the configuration is put right.
	if err := a.speakers.Check(ctx.Value(senderKey{}).(string), exit.Host.Name); err != nil {
		return bus.Nothing{}, err
	}
	_, err := a.learn(ctx, calib.Fold(exit))
	return bus.Nothing{}, err
}

func (a *Agent) importRuns(ctx context.Context, runs []cluster.Run) (int, error) {
	// Only the category is checked: a history's parameters are facts, not misspellings.
	images := make([]cluster.Workload, len(runs))
	for i := range runs {
		run := &runs[i]
		if err := cluster.ValidateName(run.ID); err != nil {
			return 0, bus.Refuse(fmt.Errorf("a run's ID %w", err))
		}
		if err := run.Validate(); err != nil {
			return 0, bus.Refuse(fmt.Errorf("run %s: %w", run.ID, err))
		}
		images[i] = cluster.Workload{Category: run.Category, Image: run.Image}
	}
	if err := a.predictor.Admit(images...); err != nil {
		return 0, bus.Refuse(err)
	}
	return a.learn(ctx, runs...)
}

// A page of runs ends at so many, or after looking at so many.
const pageRuns, pageScan = 2500, 200_000

func (a *Agent) exportRuns(_ context.Context, request bus.PageRequest) (page bus.Page[cluster.Run], err error) {
	scope, err := a.find(request.Scope)
	if err != nil {
		return page, err
	}
	after, err := parseCursor(request.Cursor)
	if err != nil {
		return page, err
	}
	var found []cluster.Run
	var sequences []uint64
	err = a.store.EachRun(after, func(sequence uint64, run cluster.Run) bool {
		if covers(scope, cluster.Scope{Category: run.Category, Image: run.Image}) {
			found, sequences = append(found, run), append(sequences, sequence)
		}
		if len(found) == pageRuns || sequence == after+pageScan {
			page.Next = strconv.FormatUint(sequence, 10)
		}
		return page.Next == ""
	})
	if page.Items = firstChunk(found); len(page.Items) < len(found) {
		page.Next = strconv.FormatUint(sequences[len(page.Items)-1], 10)
	}
	return page, err
}

// parseCursor reads a cursor that counts what earlier pages have passed.
func parseCursor(cursor string) (uint64, error) {
	if cursor == "" {
		return 0, nil
	}
	passed, err := strconv.ParseUint(cursor, 10, 62)
	if err != nil {
		return 0, bus.Refuse(errors.New("the cursor is not one that an earlier page gave"))
	}
	return passed, nil
}
