package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Server is a NATS server inside this process. It has no listener, so only this process reaches it.
type Server struct{ nats *server.Server }

// StartServer starts a server that keeps its streams in dir.
func StartServer(dir string) (*Server, error) {
	embedded, err := server.NewServer(&server.Options{
		DontListen: true,
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
		NoSigs:     true,
		NoLog:      true,
	})
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	embedded.Start()
	if !embedded.ReadyForConnections(30 * time.Second) {
		embedded.Shutdown()
		return nil, errors.New("start NATS: it did not become ready")
	}
	return &Server{embedded}, nil
}

// Connect joins the server under a name.
func (s *Server) Connect(name string, log *slog.Logger) (*Conn, error) {
	return Connect("", name, log, nats.InProcessServer(s.nats))
}

// Close stops the server and waits for it.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}
