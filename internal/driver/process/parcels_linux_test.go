package process

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

func TestOnlyTheNewestCompleteCheckpointIsCarried(t *testing.T) {
	r := newRig(t, Config{})
	plain := r.start(command("true"))
	require.Empty(t, r.await(plain, func(s driver.Sighting) bool { return s.End != nil }).Checkpoint)
	require.ErrorIs(t, r.Pack(plain, cluster.ParcelCheckpoint, io.Discard), driver.ErrNotFound)

	first := r.start(script(`cd $SNUG_CHECKPOINT_DIR
		for step in 9 10; do mkdir new.tmp; echo $step >new.tmp/state; mv new.tmp step-$step; done
		touch torn.tmp .torn; echo ready; sleep 600`))
	r.awaitOutput(first, "ready")
	r.await(first, func(s driver.Sighting) bool { return s.Checkpoint != "" })
	var checkpoint bytes.Buffer
	require.NoError(t, r.Pack(first, cluster.ParcelCheckpoint, &checkpoint))

	second := script("cd $SNUG_CHECKPOINT_DIR; ls -A; echo 11 >>step-10/state; cat step-10/state")
	require.NoError(t, r.StartWith(t.Context(), second, map[cluster.Parcel]io.Reader{cluster.ParcelCheckpoint: &checkpoint}))
	r.end(second.Attempt)
	require.Equal(t, "step-10\n10\n11\n", r.output(second.Attempt))
}

func TestOutputsAreTheTasksOwnFiles(t *testing.T) {
	r := newRig(t, Config{})
	pack := func(text, output string, prepare func(home string)) error {
		order := script(text)
		order.Request.Outputs = []string{output}
		r.end(r.start(order))
		ended, err := r.task(order.Attempt)
		require.NoError(t, err)
		prepare(ended.job.home())
		return r.Pack(order.Attempt, cluster.ParcelOutputs, io.Discard)
	}
	asItIs := func(string) {}
	require.NoError(t, pack("touch a.png", "*.png", asItIs))
	require.NoError(t, pack("touch 'a[1]'", "a[1]", asItIs))
	require.NoError(t, pack("exit 1", "result", asItIs))
	require.ErrorContains(t, pack("true", "result", asItIs), `the task made no "result"`)
	require.ErrorContains(t, pack("mkdir d; ln -s ../../../../lock d/link", "d", asItIs), "escapes")
	if r.accounts != nil {
		require.ErrorContains(t, pack("true", "planted", func(home string) {
			require.NoError(t, os.WriteFile(home+"/planted", nil, 0o600))
		}), "belongs to another user")
	}
}
