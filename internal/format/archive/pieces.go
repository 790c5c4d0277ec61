package archive

import (
	"hash/crc32"
	"io"

	"github.com/snugvm/snug/internal/cluster"
)

// Send gives what pack writes to put, in pieces of up to size bytes. The last
// piece is sent only if pack succeeds. A piece's data is valid until put returns.
func Send(pack func(io.Writer) error, size int, put func(cluster.Piece) error) error {
	w := &pieceWriter{size: size, put: put}
	if err := pack(w); err != nil {
		return err
	}
	return put(cluster.Piece{Offset: w.offset, Data: w.data, Last: true, Checksum: w.checksum})
}

type pieceWriter struct {
	size     int
	put      func(cluster.Piece) error
	offset   int64
	data     []byte
	checksum uint32
}

func (w *pieceWriter) Write(data []byte) (written int, err error) {
	w.checksum = crc32.Update(w.checksum, crc32.IEEETable, data)
	for written < len(data) {
		if len(w.data) == w.size {
			if err := w.put(cluster.Piece{Offset: w.offset, Data: w.data}); err != nil {
				return written, err
			}
			w.offset, w.data = w.offset+int64(w.size), w.data[:0]
		}
		taken := min(w.size-len(w.data), len(data)-written)
		w.data = append(w.data, data[written:written+taken]...)
		written += taken
	}
	return written, nil
}

// Receive returns the stream that get gives piece by piece, until one is empty.
func Receive(get func(offset int64) ([]byte, error)) io.Reader { return &pieceReader{get: get} }

type pieceReader struct {
	get    func(offset int64) ([]byte, error)
	offset int64
	data   []byte
}

func (r *pieceReader) Read(into []byte) (read int, err error) {
	if len(r.data) == 0 {
		if r.data, err = r.get(r.offset); err != nil {
			return 0, err
		}
		if len(r.data) == 0 {
			return 0, io.EOF
		}
		r.offset += int64(len(r.data))
	}
	read = copy(into, r.data)
	r.data = r.data[read:]
	return read, nil
}
