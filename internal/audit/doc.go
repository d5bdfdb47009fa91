// Package audit keeps hash-chained, signed logs of what the mesh decided and did.
package audit
