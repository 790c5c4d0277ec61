package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestEachUserHasAnAccountOfTheirOwn(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	for name, mounts := range map[string]bool{"own mounts": true, "shared scratch": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			if mounts && !r.mounts {
				t.Skip("needs the right to make mount namespaces")
			}
			if _, err := os.Stat(sharedScratch); err != nil && !mounts {
				t.Skip("needs", sharedScratch)
			}
			r.mounts = mounts
			credential := filepath.Join(r.config.Dir, "credential")
			require.NoError(t, os.WriteFile(credential, []byte("secret"), 0o644))
			first := r.start(script("echo private >notes; cat notes >$TMPDIR/copy && echo $(id -u) $HOME/notes ready; sleep 600"))
			said := strings.Fields(r.awaitOutput(first, "ready"))
			uid, notes := said[0], said[1]
			require.NotEqual(t, "0", uid)
			require.FileExists(t, notes, "the operator finds it at the task's own path")

			other := script("id -u; ! cat " + notes + " && ! cat " + credential)
			other.User = "bob"
			_, output := r.succeed(other)
			require.NotContains(t, []string{"0", uid}, strings.Fields(output)[0])

			r.restart()
			r.mounts = mounts
			_, output = r.succeed(script("id -u"))
			require.Equal(t, uid+"\n", output)
			if _, err := os.Stat("/etc/passwd"); err == nil && mounts {
				r.succeed(script(`test "$(id -un)" = $USER`))
			}

			require.NoError(t, r.Stop(t.Context(), cluster.Stop{Attempt: first}))
			require.NoError(t, r.Remove(t.Context(), first))
			require.NoDirExists(t, filepath.Dir(filepath.Dir(notes)))
		})
	}
}

func TestAMonitorThatIsNotRootCanServeOneUser(t *testing.T) {
	r := newRig(t, Config{})
	r.accounts, r.config.SoleUser = nil, "bob"
	require.ErrorContains(t, r.Start(t.Context(), command("true")), `runs only the tasks of "bob"`)
}

func TestNoUIDIsGivenTwice(t *testing.T) {
	config := Config{Dir: t.TempDir(), FirstUID: 2_000_000_000, UIDs: 3}
	var uids []uint32
	for _, name := range []string{"ada", "bob", "cy", "ada"} {
		accounts, err := openAccounts(config)
		require.NoError(t, err)
		given, err := accounts.of(name)
		require.NoError(t, err)
		uids = append(uids, given.UID)
	}
	require.ElementsMatch(t, []uint32{2_000_000_000, 2_000_000_001, 2_000_000_002}, uids[:3])
	require.Equal(t, uids[0], uids[3])

	accounts, err := openAccounts(config)
	require.NoError(t, err)
	_, err = accounts.of("dee")
	require.ErrorContains(t, err, "give the monitor a larger range")

	config.Accounts = map[string]string{"ada": "root"}
	_, err = openAccounts(config)
	require.ErrorContains(t, err, `the account for user "ada"`)
}
