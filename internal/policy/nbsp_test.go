package policy

import (
	"strings"
	"testing"
)

func TestANoBreakSpaceInAnExpressionIsNamed(t *testing.T) {
	if _, _, err := compile("args.amount" + noBreakSpace + "<= 100"); err == nil || !strings.Contains(err.Error(), "no-break space") {
		t.Errorf("got %v", err)
	}
}
