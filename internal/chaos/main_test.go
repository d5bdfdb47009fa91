// Package chaos tests a mesh of real processes over time: under seeded faults,
// and under steady load.
package chaos

import (
	"testing"

	"irca/internal/meshtest"
)

func TestMain(m *testing.M) { meshtest.Main(m) }

const policy = `
trust_domain: chaos.example
nodes:
  agent:
    channels: [work]
  bank:
    channels: [work]
    tools:
      score: {effect: read}
      rates: {effect: read, binding: scoped}
`
