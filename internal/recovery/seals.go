package recovery

import (
	"context"

	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
	"wfarchive/schema"
)

// SealHead keeps the newest seal beside the backups. An archive that may not write there
// has a trouble for that, and one that was restored has a chain of its own.
func (k *Keeper) SealHead() seal.Head {
	name := func(o ownership) string { return "seal-" + o.id }
	return seal.Head{
		Where: k.Place.String(),
		Load: func(ctx context.Context) ([]byte, error) {
			o, err := k.readOwnership(ctx)
			if err != nil {
				return nil, err
			}
			return k.Copied(ctx, name(o))
		},
		Save: func(ctx context.Context, signed []byte) error {
			o, err := k.readOwnership(ctx)
			if err != nil || o.obstacle(k.Place) != nil {
				return err
			}
			return k.CopyNow(ctx, name(o), signed)
		},
	}
}

// Mender lets a repair take rows and files from the backups and the stream.
func (k *Keeper) Mender(report progress.Func) seal.Mender {
	return seal.Mender{
		Rows: func(ctx context.Context, table string, mids []int64, within schema.MidRange, whole func(context.Context) (bool, error)) error {
			_, err := k.Mend(ctx, Wanted{Table: table, Mids: mids, Range: within, Whole: whole}, report)
			return err
		},
		File: func(ctx context.Context, file store.File) error {
			_, err := k.MendFile(ctx, file)
			return err
		},
	}
}
