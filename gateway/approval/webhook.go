package approval

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"irca/gateway/store"
	"irca/internal/textfile"
)

const (
	webhookTimeout = 10 * time.Second
	webhookBatch   = 16 // announcements at a time

	// The pause between attempts doubles from the first to the last.
	firstPause, lastPause = 2 * time.Second, 5 * time.Minute

	// What Standard Webhooks says of a secret.
	secretPrefix         = "whsec_"
	minSecret, maxSecret = 24, 64 // bytes
)

// A Webhook announces pending calls, in the format of https://www.standardwebhooks.com.
type Webhook struct {
	url    string
	secret []byte
	client *http.Client
}

// NewWebhook returns nil if it is given neither an address nor the file of a secret.
func NewWebhook(address, secretFile string) (*Webhook, error) {
	if address == "" && secretFile == "" {
		return nil, nil
	}
	if address == "" || secretFile == "" {
		return nil, errors.New("give both --approval-webhook and --approval-webhook-secret")
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()) {
		return nil, errors.New("--approval-webhook must be an https URL, or an http URL on loopback")
	}
	text, err := textfile.Read(secretFile, 4<<10)
	if err != nil {
		return nil, fmt.Errorf("--approval-webhook-secret: %w", err)
	}
	secret, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(text), secretPrefix))
	if err != nil || len(secret) < minSecret || len(secret) > maxSecret {
		return nil, fmt.Errorf("%s must hold nothing but %s and %d to %d bytes in base64; make one with `echo %[2]s$(openssl rand -base64 32)`", secretFile, secretPrefix, minSecret, maxSecret)
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Webhook{address, secret, &http.Client{Timeout: webhookTimeout, CheckRedirect: noRedirects}}, nil
}

// Announce sends what is due. Each call is announced until that succeeds or it no longer waits.
func (d *Desk) Announce(ctx context.Context) error {
	if d.Webhook == nil {
		return nil
	}
	due, err := d.Store.UnannouncedApprovals(d.Now(), webhookBatch)
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, a := range due {
		group.Go(func() error {
			now, pause := d.Now(), min(firstPause<<min(a.Announcements, 16), lastPause)
			if ours, err := d.Store.BeginAnnouncement(a, now.Add(pause)); !ours {
				return err
			}
			if err := d.Webhook.send(ctx, a, now); err != nil {
				return err
			}
			return d.Store.EndAnnouncements(a.ID)
		})
	}
	return group.Wait()
}

type announcement struct {
	ID         string         `json:"id"`
	Caller     string         `json:"caller"`
	Actor      string         `json:"actor,omitempty"`
	Purpose    string         `json:"purpose,omitempty"`
	Capability string         `json:"capability"`
	Disclosed  jsontext.Value `json:"disclosed,omitzero"`
	Expires    time.Time      `json:"expires"`
}

func (w *Webhook) send(ctx context.Context, a store.Approval, now time.Time) error {
	data := announcement{ID: a.ID, Caller: a.Caller, Actor: a.Actor, Purpose: a.Purpose, Capability: a.Capability, Expires: a.Expires}
	if a.Disclosed != "" {
		data.Disclosed = []byte(a.Disclosed)
	}
	body, err := json.Marshal(map[string]any{"type": "approval.requested", "timestamp": a.Filed, "data": data}, json.Deterministic(true))
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, w.secret)
	fmt.Fprintf(mac, "%s.%s.%s", a.ID, timestamp, body)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", a.ID)
	req.Header.Set("Webhook-Timestamp", timestamp)
	req.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	resp, err := w.client.Do(req)
	if err != nil {
		return fmt.Errorf("the webhook: %w", errors.Unwrap(err)) // without the URL, which may hold a token
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered HTTP %d", resp.StatusCode)
	}
	return nil
}
