package metrics

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"irca/internal/hop"
	"irca/internal/textfile"
)

// Limits on a token, in bytes. Nothing slows down guesses, so it has to be long.
const minToken, maxToken = 16, 4 << 10

// Do answers a scrape: whole if it has the token, and without names if it has none.
func (r *Registry) Do(_ context.Context, req *hop.Request) (*hop.Response, error) {
	r.scraping.Lock()
	defer r.scraping.Unlock()
	gather := r.gatherSums
	if req.Header.Get("Authorization") != "" {
		if !r.admits(req.Header.Bearer()) {
			resp := hop.Text(http.StatusUnauthorized, "send the bearer token in --metrics-token-file, or none for the metrics without names")
			resp.Header.Set("WWW-Authenticate", "Bearer")
			return resp, nil
		}
		gather = prometheus.Gatherers{r.open, r.private}.Gather
	}
	families, err := gather()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return hop.Reply(http.StatusOK, string(expfmt.NewFormat(expfmt.TypeTextPlain)), text.Bytes()), nil
}

func (r *Registry) admits(given string) bool {
	token, _ := r.token() // none, if the file has gone bad
	return token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

// token reads the file each time, so that a new token needs no restart.
func (r *Registry) token() (string, error) {
	if r.tokenFile == "" {
		return "", nil
	}
	text, err := textfile.Read(r.tokenFile, maxToken)
	if err != nil {
		return "", fmt.Errorf("--metrics-token-file: %w", err)
	}
	if text = strings.TrimSpace(text); len(text) < minToken || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("--metrics-token-file must hold one token of at least 16 ASCII characters and nothing else; `openssl rand -hex 16` makes one")
	}
	return text, nil
}

// gatherSums returns the open metrics, each summed over its capabilities.
func (r *Registry) gatherSums() ([]*dto.MetricFamily, error) {
	families, err := r.open.Gather()
	for _, family := range families {
		var sums []*dto.Metric
		for _, m := range family.Metric {
			m.Label = slices.DeleteFunc(slices.Clone(m.Label), func(l *dto.LabelPair) bool { return l.GetName() == capabilityLabel }) // the series owns the slice
			if i := slices.IndexFunc(sums, func(sum *dto.Metric) bool { return sameLabels(sum, m) }); i >= 0 {
				add(sums[i], m)
			} else {
				sums = append(sums, m)
			}
		}
		family.Metric = sums
	}
	return families, err
}

func sameLabels(a, b *dto.Metric) bool {
	return slices.EqualFunc(a.Label, b.Label, func(a, b *dto.LabelPair) bool { return a.GetValue() == b.GetValue() })
}

// add adds one counter or histogram to another.
func add(sum, m *dto.Metric) {
	if m.Counter != nil {
		*sum.Counter.Value += m.Counter.GetValue()
		return
	}
	*sum.Histogram.SampleCount += m.Histogram.GetSampleCount()
	*sum.Histogram.SampleSum += m.Histogram.GetSampleSum()
	for i, bucket := range m.Histogram.Bucket {
		*sum.Histogram.Bucket[i].CumulativeCount += bucket.GetCumulativeCount()
	}
}
