package placer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store/ledger"
	"github.com/snugvm/snug/internal/store/parcels"
)

const (
	// uploadLife is how long inputs are kept that no unfinished task names.
	uploadLife  = time.Hour
	outputsLife = 7 * 24 * time.Hour
	// maxUserBytes bounds each of a user's inputs, outputs and checkpoints, so that they cannot crowd out the others'.
	maxUserBytes = 16 * cluster.MaxParcelBytes
)

func (p *Placer) openParcels() (err error) {
	if p.parcels, err = parcels.Open(filepath.Join(p.config.Dir, "parcels")); err != nil {
		return err
	}
	p.running.Go(p.pruneParcels)
	return errors.Join(bus.PutParcel.Serve(p.alive, p.conn, p.takeParcel), bus.GetParcel.Serve(p.alive, p.conn, p.giveParcel))
}

func (p *Placer) serveParcels(server *api.Server) {
	server.ServeUploads(p.upload)
	server.ServeOutputs(p.outputs)
}

// parcelsOf starts the names of a user's parcels of one kind, so that nobody can name another's.
func parcelsOf(user string, parcel cluster.Parcel) string {
	return fmt.Sprintf("%s-%.16x-", parcel, sha256.Sum256([]byte(user)))
}

func uploadsOf(user string) string { return parcelsOf(user, cluster.ParcelInputs) }

func parcelName(task *cluster.Task, parcel cluster.Parcel) string {
	if parcel == cluster.ParcelInputs {
		return uploadsOf(task.User) + task.Upload
	}
	return parcelsOf(task.User, parcel) + task.ID
}

func (p *Placer) upload(caller api.Caller, upload string, piece cluster.Piece) error {
	if err := cluster.ValidateUpload(upload); err != nil {
		return api.Refuse("%v", err)
	}
	name := uploadsOf(caller.User) + upload
	if p.parcels.Bytes(uploadsOf(caller.User)) > maxUserBytes {
		return api.Refuse("a user may have %s of inputs on the placer: wait for earlier tasks to end", cluster.FormatAmount(cluster.Disk, maxUserBytes))
	}
	// A task's inputs must not change while a host reads them.
	if _, err := p.parcels.Read(name, 0, 0); err == nil {
		return api.Refuse("there is already an upload named %s", upload)
	}
	err := p.parcels.Put(name, "user", piece, func() error { return nil })
	if errors.Is(err, parcels.ErrNoRoom) || errors.Is(err, parcels.ErrTooLarge) || errors.Is(err, parcels.ErrBroken) {
		err = api.Refuse("%v", err)
	}
	return err
}

func (p *Placer) outputs(caller api.Caller, id string, offset int64) ([]byte, error) {
	task, err := p.task(caller, id)
	switch {
	case err != nil:
		return nil, err
	case len(task.Outputs) == 0:
		return nil, api.Refuse("task %s names no outputs", task.ID)
	case !task.State.Final():
		return nil, api.Refuse("task %s is still %s", task.ID, task.State)
	}
	data, err := p.parcels.Read(parcelName(&task, cluster.ParcelOutputs), offset, api.PieceBytes)
	if errors.Is(err, fs.ErrNotExist) {
		err = api.NotFound("task %s has no outputs here: it sent none, or they were deleted after %d days", task.ID, outputsLife/(24*time.Hour))
	}
	return data, err
}

// heldBy returns the attempt's task. It keeps one host from the files of
// another's tasks, and a stale copy of a task from overwriting newer work.
func (p *Placer) heldBy(monitor string, attempt cluster.Attempt) (task cluster.Task, err error) {
	p.read(func(c *control.Control) {
		task, _ = c.Task(attempt.Task)
		if task.State == cluster.TaskWaiting && task.Attempt() == attempt {
			// Its host was lost and is back, and gets the task again with its next report.
			err = fmt.Errorf("task %q waits for a report of its host", attempt.Task)
		} else if holder, known := c.MonitorOf(task.Host); !known || holder != monitor || task.Attempt() != attempt {
			err = bus.Refuse(fmt.Errorf("monitor %q does not hold the latest attempt at task %q", monitor, attempt.Task))
		}
	})
	return task, err
}

func (p *Placer) takeParcel(_ context.Context, monitor string, sent bus.ParcelPiece) (bus.Nothing, error) {
	if sent.Parcel != cluster.ParcelOutputs && sent.Parcel != cluster.ParcelCheckpoint {
		return bus.Nothing{}, bus.Refuse(errors.New("a monitor sends only outputs and checkpoints"))
	}
	task, err := p.heldBy(monitor, sent.Attempt)
	if err == nil && sent.Offset == 0 && p.parcels.Bytes(parcelsOf(task.User, sent.Parcel)) > maxUserBytes {
		err = bus.Refuse(fmt.Errorf("a user may have %s of %s on the placer", cluster.FormatAmount(cluster.Disk, maxUserBytes), sent.Parcel))
	}
	if err == nil {
		err = p.parcels.Put(parcelName(&task, sent.Parcel), strconv.Itoa(sent.Attempt.Number), sent.Piece, func() error {
			_, err := p.heldBy(monitor, sent.Attempt)
			return err
		})
	}
	// A full disk is not the task's fault, so its host keeps the files and tries again.
	if errors.Is(err, parcels.ErrTooLarge) {
		err = bus.Refuse(err)
	}
	return bus.Nothing{}, err
}

func (p *Placer) giveParcel(_ context.Context, monitor string, request bus.ParcelRequest) ([]byte, error) {
	if request.Parcel != cluster.ParcelInputs && request.Parcel != cluster.ParcelCheckpoint {
		return nil, bus.Refuse(errors.New("a monitor is given only inputs and checkpoints"))
	}
	task, err := p.heldBy(monitor, request.Attempt)
	if err != nil {
		return nil, err
	}
	data, err := p.parcels.Read(parcelName(&task, request.Parcel), request.Offset, bus.PieceBytes)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return data, err
	case request.Parcel == cluster.ParcelCheckpoint && request.Offset == 0:
		return nil, nil
	}
	return nil, bus.Refuse(errors.New("the placer does not have them: submit the task with snug run or snug submit, which upload them"))
}

func (p *Placer) pruneParcels() {
	for ticks := time.Tick(10 * time.Minute); ; {
		if err := p.parcels.Prune(time.Now(), p.wantedParcels()); err != nil {
			p.config.Log.Error("old files of tasks could not be deleted", "error", err)
		}
		select {
		case <-p.alive.Done():
			return
		case <-ticks:
		}
	}
}

func (p *Placer) wantedParcels() func(name string, age time.Duration) bool {
	uploadsInUse := sync.OnceValues(p.uploadsInUse)
	return func(name string, age time.Duration) (wanted bool) {
		parcel, _, _ := strings.Cut(name, "-")
		id := name[strings.LastIndexByte(name, '-')+1:]
		if cluster.Parcel(parcel) == cluster.ParcelInputs {
			if age < uploadLife {
				return true
			}
			inUse, err := uploadsInUse()
			return err != nil || inUse[name]
		}
		p.read(func(c *control.Control) { _, wanted = c.Owner(id) })
		return wanted || cluster.Parcel(parcel) == cluster.ParcelOutputs && age < outputsLife
	}
}

func (p *Placer) uploadsInUse() (map[string]bool, error) {
	var unfinished []string
	for _, state := range cluster.TaskStates() {
		if !state.Final() {
			unfinished = append(unfinished, string(state))
		}
	}
	ids, err := p.ledger.FindTasks(ledger.Filter{States: unfinished}, math.MaxInt)
	inUse := make(map[string]bool)
	for _, id := range ids {
		p.read(func(c *control.Control) {
			if task, _ := c.Task(id); task.Upload != "" {
				inUse[parcelName(&task, cluster.ParcelInputs)] = true
			}
		})
	}
	return inUse, err
}
