// Package inspect asks an HTTP service, such as a prompt-injection or data-loss
// filter, whether a message may pass. It knows no protocol but its own, which
// docs/inspection.md specifies.
//
// No error from this package holds any of the message, or any free text of the service's.
package inspect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxMessage is the size of the largest message that is sent for inspection.
	MaxMessage = 16 << 20

	version    = 1
	maxVerdict = 64 << 10
)

// A Phase says which way a message travels.
type Phase string

// The phases.
const (
	Arguments Phase = "arguments" // to the server
	Results   Phase = "results"   // to the caller
)

// A Service is where to ask, and for how long.
type Service struct {
	URL     string // https, http to a loopback address, or unix:SOCKET[:/PATH]
	Timeout time.Duration
}

// A Question is one message, and what the mesh has verified about it.
type Question struct {
	Phase      Phase          `json:"phase"`
	ID         string         `json:"id"` // of the decision
	Caller     string         `json:"caller"`
	Capability string         `json:"capability"`
	Protocol   string         `json:"protocol"`
	Message    jsontext.Value `json:"message"`
}

// A Denial is a service's "no". Any other error means that there is no verdict, which denies too.
type Denial struct {
	Code string // the service's name for the cause, or empty
}

func (d *Denial) Error() string {
	if d.Code == "" {
		return "denied by the inspection service"
	}
	return "denied by the inspection service as " + d.Code
}

// Errors for a message that no service is asked about.
var (
	ErrTooLarge   = fmt.Errorf("the message is larger than the %d MiB that can be inspected", MaxMessage>>20)
	ErrUnreadable = errors.New("the message is not JSON that every parser reads alike")
)

// isCode leaves no room for a sentence or a number taken from the message.
var isCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// Ask returns nil only if the service allows the message.
func (c *Client) Ask(ctx context.Context, service Service, q Question) error {
	if len(q.Message) > MaxMessage {
		return ErrTooLarge
	}
	body, err := json.Marshal(struct {
		Version int `json:"version"`
		Question
	}{version, q})
	if err != nil {
		return ErrUnreadable
	}
	limited, cancel := context.WithTimeout(ctx, service.Timeout)
	defer cancel()
	verdict, err := c.post(limited, service.URL, body)
	switch {
	case err == nil:
		return judge(verdict)
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		return fmt.Errorf("the inspection service did not answer in %v", service.Timeout)
	}
	return fmt.Errorf("the inspection service failed: %w", err)
}

func (c *Client) post(ctx context.Context, url string, body []byte) ([]byte, error) {
	transport, url := c.route(url)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header["Idempotency-Key"] = nil // is not sent, and lets net/http ask again if an idle connection has closed
	if c.authorization != nil {
		value, err := c.authorization()
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", value)
	}
	resp, err := transport.RoundTrip(req) // which follows no redirect
	if err != nil {
		return nil, withoutQuotes(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered HTTP %d", resp.StatusCode)
	}
	verdict, err := io.ReadAll(io.LimitReader(resp.Body, maxVerdict+1))
	if err != nil || len(verdict) > maxVerdict {
		return nil, fmt.Errorf("its answer broke off, or is larger than %d KiB", maxVerdict>>10)
	}
	return verdict, nil
}

func judge(text []byte) error {
	var verdict struct {
		Allow *bool  `json:"allow"`
		Code  string `json:"code"`
	}
	switch {
	case json.Unmarshal(text, &verdict) != nil || verdict.Allow == nil:
		return errors.New(`the inspection service's answer is not {"allow": true} or {"allow": false}`)
	case *verdict.Allow:
		return nil
	}
	return &Denial{Code: isCode.FindString(verdict.Code)}
}
