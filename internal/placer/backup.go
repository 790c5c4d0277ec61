package placer

import (
	"context"
	"io"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
)

func (p *Placer) backup(ctx context.Context, store string, to io.Writer) error {
	if store == api.AgentStore {
		return bus.CopyBackup(ctx, p.conn, to)
	}
	return p.ledger.Backup(to)
}
