package extproc

import (
	"errors"
	"testing"

	"irca/internal/hop"
)

func TestOnlyALackOfConnectionMeansNotSent(t *testing.T) {
	const reset = "upstream_reset_before_response_started"
	for details, notSent := range map[string]bool{
		reset + "{remote_connection_failure|delayed_connect_error:_Connection_refused}": true,
		reset + "{connection_timeout}":                 true,
		reset + "{overflow}":                           true,
		"no_healthy_upstream":                          true,
		reset + "{connection_termination}":             false,
		reset + "{protocol_error|connection_timeout}":  false,
		reset + "{remote_reset}":                       false,
		"response_timeout":                             false,
		"something_that_a_later_version_of_Envoy_says": false,
		"": false,
	} {
		if err := ownReply(details); err == nil || errors.Is(err, hop.ErrNotSent) != notSent {
			t.Errorf("%q: got %v, want not sent: %t", details, err, notSent)
		}
	}
}
