package det

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"irca/internal/pytool"
)

func runPython(t *testing.T, input []byte, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), pytool.Python(t), append([]string{"testdata/verify.py"}, args...)...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestPythonPassesTheVectors(t *testing.T) {
	if output, err := runPython(t, nil, "vectors", vectorsFile); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// callLine returns the input for one call, whose token was minted for signed.
func callLine(signed, sent string) []byte {
	salt, claims := NewSalt(), testClaims()
	claims.ParamsDigest = Digest(salt, canonicalRequest(signed))
	return append(must(json.Marshal(map[string]any{
		"keys":  map[string]any{"keys": []publishedKey{publish(publicKey(1))}},
		"token": must(NewSigner(testKey(1)).Sign(claims)), "salt": salt.String(), "request": sent, "now": claims.IssuedAt,
	})), '\n')
}

func TestPythonVerifiesRandomCalls(t *testing.T) {
	const calls = 300
	r := rand.New(rand.NewPCG(5, 6))
	var input []byte
	for range calls {
		request := fmt.Sprintf(`{"id":1,"method":%q,"params":%s}`, pick(r, "tools/call", "prompts/get", "tasks/get"), randomObject(r, 3))
		input = append(input, callLine(request, request)...)
	}
	output, err := runPython(t, input, "call")
	if verified := strings.Count(output, `"bank/transfer"`); err != nil || verified != calls {
		t.Fatalf("verified %d of %d calls: %v\n%s", verified, calls, err, output[max(0, len(output)-500):])
	}
}

func TestPythonRefusesAChangedArgument(t *testing.T) {
	const request = `{"method":"tools/call","params":{"arguments":{"id":%d}}}`
	output, err := runPython(t, callLine(fmt.Sprintf(request, 1<<53), fmt.Sprintf(request, 1<<53+1)), "call")
	if err == nil || !strings.Contains(output, "the digest does not match") {
		t.Fatalf("%v: %s", err, output)
	}
}

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

func randomObject(r *rand.Rand, depth int) string {
	names := []string{"arguments", "_meta", "baggage", `io.modelcontextprotocol\/x`, "", "A", `\u00e9`, `\n`, "\uff5e", "😀"}
	var members []string
	for _, i := range r.Perm(len(names))[:r.IntN(len(names))] {
		members = append(members, `"`+names[i]+`" : `+randomValue(r, depth-1))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func randomValue(r *rand.Rand, depth int) string {
	digits := func() string { return fmt.Sprint(r.Uint64() >> r.IntN(65)) }
	switch kind := r.IntN(6); {
	case kind == 0:
		return pick(r, "null", "true", "false", "{}", "[]")
	case kind == 1:
		return fmt.Sprintf(`"\u%04X%s"`, r.IntN(160), pick(r, "", "<é>", `\"\\`, "\u2028", `\ud83d\ude00`))
	case kind == 2 || depth == 0:
		return pick(r, "", "-") + digits() + pick(r, "", ".0", ".00"+digits()) + pick(r, "", fmt.Sprintf("E%+d", r.IntN(60)-30))
	case kind == 3:
		return "[" + randomValue(r, depth-1) + "," + randomValue(r, depth-1) + "]"
	default:
		return randomObject(r, depth)
	}
}
