package wire

// A ChallengeRequest starts an enrolment or a renewal.
type ChallengeRequest struct {
	Node      string `json:"node"`
	PublicKey []byte `json:"public_key"` // the instance's Ed25519 key
}

// A Challenge is what the instance has to sign.
type Challenge struct {
	Challenge string `json:"challenge"`
}

// An EnrolRequest answers a Challenge.
type EnrolRequest struct {
	ChallengeRequest
	Challenge string `json:"challenge"`
	CSR       []byte `json:"csr"` // DER
	Signature []byte `json:"signature"`
	JoinToken string `json:"join_token,omitempty"` // needed the first time only
}

// An Enrolment holds a new SVID.
type Enrolment struct {
	Instance string `json:"instance"`
	Chain    string `json:"chain"` // PEM: the SVID, then its issuer
}
