package archive

import (
	"archive/tar"
	"bytes"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
)

func rootOf(t *testing.T, files fstest.MapFS) *os.Root {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func TestFilesArriveAsTheyWere(t *testing.T) {
	root := rootOf(t, fstest.MapFS{"a/run.sh": {Data: []byte("echo"), Mode: 0o755}, "a/b/ü x": {Data: []byte("text")}, "left": {}})
	require.NoError(t, root.Symlink("b/ü x", "a/link"))
	var packed bytes.Buffer
	require.NoError(t, Packer{Open: root.OpenFile}.Pack(&packed, []Entry{{"a/b", "to/b"}, {"a", "to"}}))

	dir := t.TempDir()
	files, err := Unpack(bytes.NewReader(packed.Bytes()), dir)
	require.NoError(t, err)
	require.Equal(t, 5, files)
	require.NoError(t, fstest.TestFS(os.DirFS(dir), "to/run.sh", "to/b/ü x", "to/link"))
	script, err := os.Stat(dir + "/to/run.sh")
	require.NoError(t, err)
	require.NotZero(t, script.Mode()&0o100)
	linked, err := os.ReadFile(dir + "/to/link")
	require.NoError(t, err)
	require.Equal(t, "text", string(linked))

	_, err = Unpack(&packed, dir)
	require.ErrorIs(t, err, fs.ErrExist)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestWhatCannotBePacked(t *testing.T) {
	root := rootOf(t, fstest.MapFS{"huge": {}, "busy": {Data: []byte("x")}, "loop/x": {}})
	require.NoError(t, os.Truncate(filepath.Join(root.Name(), "huge"), cluster.MaxParcelBytes+1))
	require.NoError(t, syscall.Mkfifo(filepath.Join(root.Name(), "pipe"), 0o600))
	require.NoError(t, root.Symlink(t.TempDir(), "outside"))
	require.NoError(t, root.Symlink(".", "loop/again"))
	growing := writerFunc(func(data []byte) (int, error) { return len(data), root.WriteFile("busy", []byte("longer"), 0o600) })
	for name, why := range map[string]string{
		"huge": "at most 4.0 GiB", "pipe": "neither a file nor a directory", "outside": "escapes", "loop": "links", "absent": "no such file",
	} {
		require.ErrorContains(t, Packer{Open: root.OpenFile}.Pack(io.Discard, []Entry{{name, name}}), why)
	}
	require.ErrorContains(t, Packer{Open: root.OpenFile}.Pack(growing, []Entry{{"busy", "busy"}}), "changed while it was read")
}

func archiveOf(header tar.Header) []byte {
	var packed bytes.Buffer
	_ = tar.NewWriter(&packed).WriteHeader(&header)
	return packed.Bytes()
}

func TestWhatCannotBeUnpacked(t *testing.T) {
	for why, header := range map[string]tar.Header{
		"outside its directory":          {Name: "a/../../b"},
		"neither a file nor a directory": {Name: "a", Typeflag: tar.TypeSymlink, Linkname: ".."},
		"at most 4.0 GiB":                {Name: "a", Size: cluster.MaxParcelBytes + 1},
		"unexpected EOF":                 {Name: "a", Size: 1},
	} {
		_, err := Unpack(bytes.NewReader(archiveOf(header)), t.TempDir())
		require.ErrorContains(t, err, why)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(archiveOf(tar.Header{Name: "a/b"}))
	f.Add(archiveOf(tar.Header{Name: "../b", Typeflag: tar.TypeDir}))
	f.Fuzz(func(t *testing.T, data []byte) {
		outer := t.TempDir()
		require.NoError(t, os.Mkdir(outer+"/inner", 0o700))
		_, _ = Unpack(bytes.NewReader(data), outer+"/inner")
		entries, err := os.ReadDir(outer)
		require.NoError(t, err)
		require.Len(t, entries, 1)
	})
}

func TestPiecesJoinUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writes, size := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "writes"), rapid.IntRange(1, 20).Draw(t, "size")
		want, sent := bytes.Join(writes, nil), []byte{}
		var last cluster.Piece
		require.NoError(t, Send(func(w io.Writer) error {
			for _, data := range writes {
				_, _ = w.Write(data)
			}
			return nil
		}, size, func(piece cluster.Piece) error {
			require.False(t, last.Last)
			require.Len(t, sent, int(piece.Offset))
			require.LessOrEqual(t, len(piece.Data), size)
			sent, last = append(sent, piece.Data...), piece
			return nil
		}))
		require.True(t, last.Last)
		require.Equal(t, crc32.ChecksumIEEE(want), last.Checksum)

		got, err := io.ReadAll(Receive(func(offset int64) ([]byte, error) { return sent[offset:min(int(offset)+size, len(sent))], nil }))
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	})
}
