package store

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	keySize = 32

	// sealedFormat starts a sealed keyring. The rest is AES-256-GCM: a random nonce, the ciphertext and the tag.
	sealedFormat = "irca-keyring-v1\n"
)

// ErrWrongKey means that none of the Keys opens the stored keyring.
var ErrWrongKey = errors.New("the database key does not open the mesh's keys: give this gateway the one that the others have")

// Keys encrypt the keyring in a shared store. The first seals, and any may open.
type Keys []cipher.AEAD

// ParseKeys reads keys in base64, separated by white space. A # starts a comment. No error quotes the text.
func ParseKeys(text string) (keys Keys, _ error) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		line, _, _ = strings.Cut(line, "#")
		for field := range strings.FieldsSeq(line) {
			key, err := base64.StdEncoding.DecodeString(field)
			if err != nil || len(key) != keySize {
				return nil, fmt.Errorf("key %d is not %d bytes in base64: make one with `openssl rand -base64 %[2]d`", len(keys)+1, keySize)
			}
			block, _ := aes.NewCipher(key)                 // the size is right
			aead, _ := cipher.NewGCMWithRandomNonce(block) // and so is the cipher
			keys = append(keys, aead)
		}
	}
	if keys == nil {
		return nil, fmt.Errorf("it holds no key: make one with `openssl rand -base64 %d`", keySize)
	}
	return keys, nil
}

// seal returns a keyring as s stores it.
func (s *Store) seal(keyring []byte) []byte {
	if s.shared == nil {
		return keyring
	}
	return s.keys[0].Seal([]byte(sealedFormat), nil, keyring, []byte(sealedFormat))
}

func (s *Store) unseal(stored []byte) ([]byte, error) {
	if s.shared == nil {
		return stored, nil
	}
	sealed, ok := strings.CutPrefix(string(stored), sealedFormat)
	if !ok {
		return nil, errors.New("the mesh's keys are in a format that this irca does not know: upgrade irca")
	}
	for _, key := range s.keys {
		if keyring, err := key.Open(nil, nil, []byte(sealed), []byte(sealedFormat)); err == nil {
			return keyring, nil
		}
	}
	return nil, ErrWrongKey
}
