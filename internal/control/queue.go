package control

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// queue holds every task that has not ended. The waiting ones stand in lanes,
// so that a round can step over any number that are held back for one reason.
type queue struct {
	tasks   map[string]*task
	waiting int
	users   map[string]*user
	images  map[string]*image
	reaches []*reach
	// spare is the last new reach, so that checking many like requests surveys the hosts once.
	spare *reach
	lanes map[laneKey]*lane
	// busy are the users with a lane, in the order that they came.
	busy []*user

	// due means that something has happened that may let a task start.
	due  bool
	held bool
	// asked is when the predictions that the queue is waiting for were ordered, if any were.
	asked time.Time
	// agentAway is when the agent last failed to answer.
	agentAway time.Time
}

type user struct {
	Allowance
	name    string
	lanes   []*lane
	waiting int
	held    cluster.Resources // by its placed tasks
	running map[*image]int
}

type image struct {
	lanes int
	// runs counts its attempts that have ended, each of which may change its predictions.
	runs int
}

type laneKey struct {
	user  *user
	image *image
	reach *reach
}

// lane is one user's tasks of one image and reach.
type lane struct {
	laneKey
	waiting []*task // in turn
	tasks   int
	// resources are those of its latest task. Tasks that ask for the same share the map.
	resources cluster.Resources
}

func newQueue() queue {
	return queue{tasks: map[string]*task{}, users: map[string]*user{}, images: map[string]*image{}, lanes: map[laneKey]*lane{}}
}

// enrol takes in a task, which [queue.withdraw] lets go once it has ended.
func (q *queue) enrol(t *task, settings *Settings) {
	u := q.users[t.User]
	if u == nil {
		u = &user{Allowance: settings.allowance(t.User), name: t.User, held: cluster.Resources{}, running: map[*image]int{}}
		q.users[t.User], q.busy = u, append(q.busy, u)
	}
	if q.images[t.Image] == nil {
		q.images[t.Image] = &image{}
	}
	key := laneKey{u, q.images[t.Image], q.reachOf(&t.Request)}
	if q.lanes[key] == nil {
		q.lanes[key] = &lane{laneKey: key}
		u.lanes = append(u.lanes, q.lanes[key])
		key.image.lanes++
		if key.reach.lanes++; key.reach.lanes == 1 {
			q.reaches = append(q.reaches, key.reach)
		}
	}
	t.lane, q.tasks[t.ID] = q.lanes[key], t
	t.lane.tasks++
	if maps.Equal(t.Resources, t.lane.resources) {
		t.Resources = t.lane.resources
	}
	t.lane.resources = t.Resources
}

func (q *queue) withdraw(t *task) {
	delete(q.tasks, t.ID)
	l := t.lane
	if l.tasks--; l.tasks > 0 {
		return
	}
	delete(q.lanes, l.laneKey)
	if l.user.lanes = without(l.user.lanes, l); len(l.user.lanes) == 0 {
		delete(q.users, t.User)
		q.busy = without(q.busy, l.user)
	}
	if l.image.lanes--; l.image.lanes == 0 {
		delete(q.images, t.Image)
		delete(l.user.running, l.image)
	}
	if l.reach.lanes--; l.reach.lanes == 0 {
		q.reaches = without(q.reaches, l.reach)
	}
}

// reachOf returns the reach that the request shares with tasks in the queue, or a new one.
func (q *queue) reachOf(request *cluster.Request) *reach {
	wanted := newReach(request)
	if i := slices.IndexFunc(q.reaches, wanted.equal); i >= 0 {
		return q.reaches[i]
	}
	if q.spare == nil || !wanted.equal(q.spare) {
		q.spare = wanted
	}
	return q.spare
}

// add puts a task in its lane to wait.
func (q *queue) add(t *task) {
	l := t.lane
	place := l.place(t)
	l.waiting = slices.Insert(l.waiting, place, t)
	l.user.waiting++
	q.waiting++
	q.due = q.due || place < lineDepth
}

func (q *queue) remove(t *task) {
	l := t.lane
	if i := l.place(t); i == 0 {
		l.waiting[0], l.waiting = nil, l.waiting[1:]
	} else {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	l.user.waiting--
	q.waiting--
	t.frontSince = time.Time{}
	if l.reach.reservation != nil && l.reach.reservation.task == t {
		l.reach.cancelReservation()
		q.due = true
	}
}

func (l *lane) place(t *task) int {
	i, _ := slices.BinarySearchFunc(l.waiting, t, inTurn)
	return i
}

// inTurn orders one user's tasks: by priority, then deadline, then submission.
func inTurn(a, b *task) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.due(), b.due()), cmp.Compare(a.ID, b.ID))
}

// due is the task's deadline in Unix seconds, or infinity.
func (t *task) due() float64 {
	if t.Deadline == 0 {
		return math.Inf(1)
	}
	return float64(t.SubmittedAt.Unix()) + float64(t.Deadline)
}

// charge adds a VM to what the lane's user holds, or with sign -1 takes it off.
func (l *lane) charge(demand cluster.Resources, sign int) {
	l.user.running[l.image] += sign
	for dimension, amount := range demand {
		l.user.held[dimension] += float64(sign) * amount
	}
}

func (u *user) quota(dimension string) float64 {
	if quota, ok := u.Quota[dimension]; ok {
		return quota
	}
	return math.Inf(1)
}

func (u *user) quotaLeft(dimension string) float64 { return u.quota(dimension) - u.held[dimension] }
