package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	samplesStream   = "SNUG_SAMPLES"
	samplesConsumer = "agent"
	samplesPrefix   = "snug.samples."
	// A full stream refuses new batches, which then wait with their monitors.
	samplesStreamBytes = 256 << 20

	// A fetch, and so a commit, aims at so many bytes and ends after so long.
	fetchBytes         = 2 << 20
	fetchWait          = 500 * time.Millisecond
	minFetch, maxFetch = 4, 4096
	// After so many empty fetches the consumer looks whether its stream is still there.
	idleFetches = 10
	// After so many bytes it has what is committed removed from the stream.
	purgeBytes = 16 << 20
)

// PublishSamples hands one encoded [cluster.Batch] to JetStream and returns once it
// is acknowledged. After a [Refusal] the batch is of no use; after any other error
// send it again later, since a repeat changes nothing.
func PublishSamples(ctx context.Context, conn *Conn, batch []byte) error {
	streams, err := jetstream.New(conn.nats)
	if err != nil {
		return err
	}
	_, err = streams.Publish(ctx, samplesPrefix+token(conn.name), batch, jetstream.WithRetryAttempts(0))
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return Refuse(fmt.Errorf("the batch is larger than NATS's limit of %d bytes", conn.nats.MaxPayload()))
	case err != nil:
		return fmt.Errorf("%w from the stream of samples: %w", ErrAway, err)
	}
	return nil
}

// SampleReader is the agent's end of the stream of samples. It is for one goroutine.
type SampleReader struct {
	conn     *Conn
	replicas int
	consumer jetstream.Consumer // nil until the stream is known to be there
	// idle counts empty fetches in a row, and unpurged the bytes acknowledged since Prepare.
	idle, unpurged int
	// wanted is how many messages like the last ones make fetchBytes. A fetch by
	// bytes would do, but for the 16 MB that the client allocates for each.
	wanted int
	// batches keeps its room from one fetch to the next.
	batches []cluster.Batch
}

// NewSampleReader returns a reader whose stream is kept on so many NATS servers.
func NewSampleReader(conn *Conn, replicas int) *SampleReader {
	return &SampleReader{conn: conn, replicas: max(replicas, 1), wanted: minFetch}
}

// Prepare creates the stream and its consumer, and removes the batches that have
// been acknowledged. It does nothing until that is needed again.
func (r *SampleReader) Prepare(ctx context.Context) error {
	if r.consumer != nil {
		return nil
	}
	streams, err := jetstream.New(r.conn.nats)
	if err != nil {
		return err
	}
	stream, err := streams.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:     samplesStream,
		Subjects: []string{samplesPrefix + "*"},
		MaxBytes: samplesStreamBytes,
		Discard:  jetstream.DiscardNew,
		Replicas: r.replicas,
	})
	if err != nil {
		return fmt.Errorf("create the stream of samples: %w", err)
	}
	r.consumer, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable:       samplesConsumer,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       15 * time.Second,
		MaxAckPending: 1 << 16,
	})
	if err != nil {
		return fmt.Errorf("create the consumer of samples: %w", err)
	}
	// A work queue would do this itself, but with one sync of the server's disk for each message.
	r.unpurged = 0
	if done := r.consumer.CachedInfo().AckFloor.Stream; done > 0 && done >= stream.CachedInfo().State.FirstSeq {
		if err := stream.Purge(ctx, jetstream.WithPurgeSequence(done+1)); err != nil {
			return fmt.Errorf("remove committed samples from the stream: %w", err)
		}
	}
	return nil
}

// Read waits briefly for batches, passes them to commit, and acknowledges them if
// that succeeds. They are valid only during the call. It returns how many messages
// still wait. A batch that is damaged, or names another monitor than its sender, is dropped.
func (r *SampleReader) Read(ctx context.Context, commit func([]cluster.Batch) error) (backlog uint64, err error) {
	if err := r.Prepare(ctx); err != nil {
		return 0, err
	}
	messages, fetchErr := r.fetch(ctx)
	if r.idle++; len(messages) > 0 {
		r.idle = 0
	}
	if fetchErr != nil || r.idle >= idleFetches {
		r.consumer, r.idle = nil, 0
	}
	if len(messages) == 0 {
		return 0, fetchErr
	}
	if err := commit(r.decode(messages)); err != nil {
		for _, message := range messages {
			_ = message.Nak()
		}
		return 0, err
	}
	size := 1
	for _, message := range messages {
		// A lost acknowledgement only brings the batch again.
		_ = message.Ack()
		size += len(message.Data())
	}
	if r.unpurged += size; r.unpurged >= purgeBytes {
		r.consumer = nil
	}
	r.wanted = max(minFetch, min(fetchBytes*len(messages)/size, 4*len(messages), maxFetch))
	last, err := messages[len(messages)-1].Metadata()
	if err != nil {
		return 0, err
	}
	return last.NumPending, fetchErr
}

func (r *SampleReader) fetch(ctx context.Context) (messages []jetstream.Msg, err error) {
	fetched, err := r.consumer.Fetch(r.wanted, jetstream.FetchMaxWait(fetchWait))
	if err != nil {
		return nil, fmt.Errorf("fetch samples: %w", err)
	}
	for {
		select {
		case <-ctx.Done():
			return messages, ctx.Err()
		case message, more := <-fetched.Messages():
			if !more {
				return messages, fetched.Error()
			}
			messages = append(messages, message)
		}
	}
}

func (r *SampleReader) decode(messages []jetstream.Msg) []cluster.Batch {
	count := 0
	for _, message := range messages {
		if count == len(r.batches) {
			r.batches = append(r.batches, cluster.Batch{})
		}
		batch := &r.batches[count]
		err := batch.UnmarshalBinary(message.Data())
		if err == nil && message.Subject() != samplesPrefix+token(batch.Monitor) {
			err = fmt.Errorf("it claims to be from the monitor %q", batch.Monitor)
		}
		if err != nil {
			r.conn.log.Warn("dropped a batch of samples", "subject", message.Subject(), "error", err)
			continue
		}
		count++
	}
	return r.batches[:count]
}
