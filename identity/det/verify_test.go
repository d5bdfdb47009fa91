package det

import (
	"crypto/ed25519"
	"math/rand/v2"
	"testing"

	"aidanwoods.dev/go-paseto"

	"irca/internal/batch"
)

// Tokens with one flipped bit, or the wrong key, are mixed with good ones in batches of every size.
func TestSignaturesFareAsInGoPasetoWhateverTheirCompany(t *testing.T) {
	random, keys := rand.New(rand.NewPCG(1, 2)), testKeys()
	verdicts := map[bool]int{}
	for size := 1; size <= batch.MaxSize; size += 1 + size/4 {
		for _, damaged := range []float64{0, 0.05, 0.5} {
			var checks []*signatureCheck
			var want []bool
			for range size {
				signer, claims := byte(1+random.IntN(2)), testClaims()
				claims.Revision = random.Uint64()
				p := must(split(must(NewSigner(testKey(signer)).Sign(claims)), nil))
				if random.Float64() < damaged {
					switch random.IntN(3) {
					case 0:
						p.signature[random.IntN(len(p.signature))] ^= 1 << random.IntN(8)
					case 1:
						p.payload[random.IntN(len(p.payload))] ^= 1 << random.IntN(8)
					default:
						p.signature = ed25519.Sign(testKey(3-signer), p.signedBytes(nil))
					}
				}
				checks = append(checks, &signatureCheck{key: keys.byFooter[string(p.footer)], message: p.signedBytes(nil), signature: p.signature})
				want = append(want, goPasetoAccepts(publicKey(signer), p))
			}
			checkSignatures(checks)
			for i, c := range checks {
				if verdicts[want[i]]++; c.good != want[i] {
					t.Fatalf("token %d of %d: got %v, and go-paseto says %v", i, size, c.good, want[i])
				}
			}
		}
	}
	if verdicts[true] < 100 || verdicts[false] < 100 {
		t.Errorf("too few of one kind: %v", verdicts)
	}
}

func goPasetoAccepts(key ed25519.PublicKey, p parts) bool {
	_, err := paseto.MakeParser(nil).ParseV4Public(must(paseto.NewV4AsymmetricPublicKeyFromEd25519(key)), p.token(), nil)
	return err == nil
}
