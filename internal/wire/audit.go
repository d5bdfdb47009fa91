package wire

// PathAudit takes a batch of the calling instance's audit log, as the lines are
// on its disk. An empty batch only asks where to go on.
const PathAudit = "/audit"

// Shipped answers a batch.
type Shipped struct {
	After uint64 `json:"after"` // the next batch starts after this sequence number
}
