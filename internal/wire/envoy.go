package wire

import "net/http"

// StatusNoSidecar is what an Envoy answers when its sidecar does not, whether or not the request has moved on.
const StatusNoSidecar = http.StatusNotExtended
