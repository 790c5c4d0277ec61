package format

import (
	"iter"
	"sync"
)

// ReadAhead yields a list's items, each with what read makes of it. For a long list, read
// runs on another core ahead of the loop, so the two must share nothing that either changes.
// The failure that is kept is the one that reading in turn would have met first.
func ReadAhead[T any](items Value, read func(item Value) T) iter.Seq2[Value, T] {
	const longList = 1000
	return func(yield func(Value, T) bool) {
		next := read
		// The cells of a table are read in turn, as each can show the decimal mark.
		if items.Len() >= longList && items.document.numerals == nil {
			var wait func()
			next, wait = startReading(items, read)
			defer wait()
		}
		for _, item := range items.Items() {
			if result := next(item); item.Err() != nil || !yield(item, result) {
				return
			}
		}
	}
}

// startReading reads the items in a copy of their document, which has a failure of its own.
func startReading[T any](items Value, read func(Value) T) (next func(Value) T, wait func()) {
	own := *items.document
	ahead := Value{&own, items.index, items.key}
	results := make(chan T, items.Len())
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(results)
		for _, item := range ahead.Items() {
			if result := read(item); own.err == nil {
				results <- result
			}
		}
	})
	next = func(Value) T {
		result, ok := <-results
		if !ok {
			items.document.err = own.err
		}
		return result
	}
	return next, reader.Wait
}
