package extproc

import (
	"fmt"
	"testing"

	"irca/internal/hop"
)

func TestOnlyWhatIsAlreadyRightIsLeftAlone(t *testing.T) {
	fields := func(pairs ...string) (header hop.Header) {
		for i := 0; i < len(pairs); i += 2 {
			header = append(header, hop.Field{Name: pairs[i], Value: pairs[i+1]})
		}
		return header
	}
	mutation := replacing(
		fields(":path", "/a", "same", "1", "changed", "1", "dropped", "1", "forged", "1", "forged", "2", "joined", "1"),
		fields(":path", "/b", "Same", "1", "Changed", "2", "Forged", "1", "Joined", "1", "Joined", "2", "New", "1"))
	got := fmt.Append(nil, mutation.GetRemoveHeaders())
	for _, set := range mutation.GetSetHeaders() {
		got = fmt.Appendf(got, " %s=%s", set.GetHeader().GetKey(), set.GetHeader().GetRawValue())
	}
	if want := "[changed dropped forged forged joined] :path=/b changed=2 forged=1 joined=1, 2 new=1"; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
