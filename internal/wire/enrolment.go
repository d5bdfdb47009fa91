package wire

// PathVoucher answers anyone with an Attestation of the gateway itself.
const PathVoucher = "/register/voucher"

// An Attestation is a token in which a platform says which workload holds it.
type Attestation struct {
	Platform string `json:"platform"` // kubernetes or spiffe
	Token    string `json:"token"`
}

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

	Attestation *Attestation `json:"attestation,omitzero"` // in place of a join token, and then needed every time
}

// An Enrolment holds a new SVID.
type Enrolment struct {
	Instance string `json:"instance"`
	Chain    string `json:"chain"` // PEM: the SVID, then its issuer
}
