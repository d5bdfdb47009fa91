package registry

import (
	"testing"
	"time"
)

func TestSignsFromTwoGatewaysMergeAlikeInEitherOrder(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	for name, tt := range map[string]struct{ a, b, want sign }{
		"a registration keeps the acknowledgement before it": {sign{at: early, boot: "1", revision: 5}, sign{at: late, boot: "1"}, sign{at: late, boot: "1", revision: 5}},
		"a new boot is not credited with the old one's":      {sign{at: early, boot: "1", revision: 5}, sign{at: late, boot: "2"}, sign{at: late, boot: "2"}},
		"a boot that has left stays gone":                    {sign{at: early, boot: "1", left: true}, sign{at: late, boot: "1"}, sign{at: late, boot: "1", left: true}},
		"what was heard beats what was assumed":              {sign{at: early, boot: "1"}, sign{at: late, boot: "1", left: true, assumed: true}, sign{at: early, boot: "1"}},
	} {
		for _, order := range [][2]sign{{tt.a, tt.b}, {tt.b, tt.a}} {
			p := newPresence(order[0])
			if p.merge(order[1]); *p.Load() != tt.want {
				t.Errorf("%s: got %+v", name, *p.Load())
			}
		}
	}
}
