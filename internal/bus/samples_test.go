package bus

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

// sampleStream is both ends of the stream, on a server of its own.
type sampleStream struct {
	*testing.T
	conn    *Conn
	reader  *SampleReader
	streams jetstream.JetStream
}

func newSampleStream(t *testing.T) sampleStream {
	t.Helper()
	server, err := StartServer(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	conn, err := server.Connect("rack.1", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	streams, err := jetstream.New(conn.nats)
	require.NoError(t, err)
	s := sampleStream{t, conn, NewSampleReader(conn, 1), streams}
	require.NoError(t, s.reader.Prepare(t.Context()))
	return s
}

func (s sampleStream) publish(monitor string, counter uint64) error {
	batch, err := cluster.Batch{Monitor: monitor, Counter: counter}.MarshalBinary()
	require.NoError(s, err)
	return PublishSamples(s.Context(), s.conn, batch)
}

// readUntil returns the counters of the batches up to the one with the last.
func (s sampleStream) readUntil(last uint64) (counters []uint64) {
	for len(counters) == 0 || counters[len(counters)-1] != last {
		_, err := s.reader.Read(s.Context(), func(batches []cluster.Batch) error {
			for _, batch := range batches {
				counters = append(counters, batch.Counter)
			}
			return nil
		})
		require.NoError(s, err)
	}
	return counters
}

func TestOnlyAMonitorsOwnSoundBatchesAreRead(t *testing.T) {
	t.Parallel()
	s := newSampleStream(t)
	require.NoError(t, s.publish("rack.1", 1))
	require.NoError(t, s.publish("rack.2", 2))
	require.NoError(t, PublishSamples(t.Context(), s.conn, []byte("noise")))
	require.NoError(t, s.publish("rack.1", 3))
	require.ErrorAs(t, PublishSamples(t.Context(), s.conn, make([]byte, 2<<20)), new(*Refusal))
	require.Equal(t, []uint64{1, 3}, s.readUntil(3))
}

func TestABatchThatWasNotCommittedComesAgain(t *testing.T) {
	t.Parallel()
	s := newSampleStream(t)
	require.NoError(t, s.publish("rack.1", 1))
	var err error
	for err == nil {
		_, err = s.reader.Read(t.Context(), func([]cluster.Batch) error { return errors.ErrUnsupported })
	}
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.Equal(t, []uint64{1}, s.readUntil(1))
}

func TestAStreamThatVanishesIsMadeAgain(t *testing.T) {
	t.Parallel()
	s := newSampleStream(t)
	require.NoError(t, s.streams.DeleteStream(t.Context(), samplesStream))
	require.ErrorIs(t, s.publish("rack.1", 1), ErrAway)
	for tries := 0; s.publish("rack.1", 1) != nil; tries++ {
		require.LessOrEqual(t, tries, idleFetches)
		_, _ = s.reader.Read(t.Context(), func([]cluster.Batch) error { return nil })
	}
	require.Equal(t, []uint64{1}, s.readUntil(1))
}

func TestOnlyCommittedBatchesLeaveTheStream(t *testing.T) {
	t.Parallel()
	s := newSampleStream(t)
	require.NoError(t, s.publish("rack.1", 1))
	s.readUntil(1)
	require.NoError(t, s.publish("rack.1", 2))
	require.Eventually(t, func() bool {
		s.reader = NewSampleReader(s.conn, 1)
		require.NoError(t, s.reader.Prepare(t.Context()))
		stream, err := s.streams.Stream(t.Context(), samplesStream)
		return err == nil && stream.CachedInfo().State.Msgs == 1
	}, time.Minute, time.Millisecond)
	require.Equal(t, []uint64{2}, s.readUntil(2))
}
