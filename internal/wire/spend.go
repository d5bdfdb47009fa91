package wire

// An ingress spends at the gateway what all replicas share: an approval, and a
// rate's budget. It alone knows whether a call is about to run, or did not run.
const (
	PathSpend  = "/spend"
	PathRefund = "/refund"
)

// A Spend is made just before an exact call goes upstream.
type Spend struct {
	Caller     string `json:"caller"`
	Name       string `json:"name"` // of a capability of the node that asks
	DecisionID string `json:"decision_id"`
	ApprovalID string `json:"approval_id,omitempty"`
	LaterRound bool   `json:"later_round,omitzero"`
}

// Spent answers a Spend. A refusal is the caller's and not the ingress's, so it is no error of the route.
type Spent struct {
	Taken
	Refusal *Refusal `json:"refusal,omitempty"`
}

// A Share is part of a rate's budget.
type Share struct {
	Call  bool `json:"call,omitzero"`
	Round bool `json:"round,omitzero"` // one answer to a server's question
}

// Taken is what a call took from its rates.
type Taken struct {
	Share
	Exceeded []string `json:"exceeded,omitempty"` // the rates that only record, and would have refused it
}

// A Refund gives back a share, and the approval if it names one.
type Refund struct {
	Spend
	Share
}
