package sim

import "container/heap"

// member is what a [queue] holds. Its slot is its index there plus one, or 0 while it is in none.
type member[T any] interface {
	before(other T) bool
	place() *int32
}

// queue is a priority queue whose members can be taken out or given a new priority.
type queue[T member[T]] []T

// put adds a member, or moves one whose priority has changed.
func (q *queue[T]) put(item T) {
	if slot := *item.place(); slot == 0 {
		heap.Push(q, item)
	} else {
		heap.Fix(q, int(slot-1))
	}
}

func (q *queue[T]) drop(item T) {
	if slot := *item.place(); slot != 0 {
		heap.Remove(q, int(slot-1))
	}
}

func (q *queue[T]) take() T { return heap.Pop(q).(T) }

func (q queue[T]) Len() int { return len(q) }

func (q queue[T]) Less(i, j int) bool { return q[i].before(q[j]) }

func (q queue[T]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	*q[i].place(), *q[j].place() = int32(i+1), int32(j+1)
}

func (q *queue[T]) Push(item any) {
	*q = append(*q, item.(T))
	*item.(T).place() = int32(len(*q))
}

func (q *queue[T]) Pop() any {
	last := (*q)[len(*q)-1]
	*q, *last.place() = (*q)[:len(*q)-1], 0
	return last
}

// slot is embedded by the members of a queue.
type slot int32

func (s *slot) place() *int32 { return (*int32)(s) }
