package evidence

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"irca/internal/audit"
)

func feedLine(seq uint64, detail int) []byte {
	return fmt.Appendf(nil, `{"seq":%d,"time":"2027-01-02T00:00:00Z","event":"granted","detail":%q,"hash":"%064d"}`+"\n", seq, strings.Repeat("x", detail), 0)
}

func TestAFeedGivesEachLineOnceOrSaysThatItMissedSome(t *testing.T) {
	var feed Feed
	tap, random := feed.Tap("bank.01"), rand.New(rand.NewPCG(1, 2))
	if tap(feedLine(1, 0)); len(feed.blocks) != 0 {
		t.Fatal("it keeps lines though nobody has read")
	}
	cursor, written, missed := feed.Read("").Next, uint64(0), 0
	for _, lines := range []int{0, 1, 2, 40, 0, 7, 600, 3, 30} {
		for range lines {
			written++
			tap(feedLine(written, random.IntN(40_000)))
		}
		span := feed.Read(cursor)
		entries := slices.Collect(span.Entries(audit.Filter{}))
		if span.Foreign || span.Missed != (len(entries) < lines) || len(entries) > lines || len(feed.blocks) > feedBlocks {
			t.Fatalf("%d of %d lines in %d blocks; missed: %t", len(entries), lines, len(feed.blocks), span.Missed)
		}
		for i, e := range entries {
			if e.Log != "bank.01" || e.Seq != written-uint64(len(entries)-1-i) {
				t.Fatalf("entry %d of %d is %s#%d, and the last is #%d", i, len(entries), e.Log, e.Seq, written)
			}
		}
		if last, more := span.Last(5, audit.Filter{}); !slices.Equal(last, entries[max(len(entries)-5, 0):]) || more != (lines > 5) {
			t.Fatalf("the last 5 of %d are %d; more: %t", lines, len(last), more)
		}
		if cursor = span.Next; span.Missed {
			missed++
		}
	}
	if feed.stop(); missed != 1 || !feed.Read(cursor).Foreign {
		t.Errorf("it missed lines %d times, or took a cursor from before it stopped", missed)
	}
}

func BenchmarkFeedTap(b *testing.B) {
	for _, watched := range []bool{false, true} {
		b.Run(fmt.Sprint("watched=", watched), func(b *testing.B) {
			var feed Feed
			if watched {
				feed.Read("")
			}
			for tap, line := feed.Tap(audit.GatewayName), feedLine(1, 450); b.Loop(); {
				tap(line)
			}
		})
	}
}
