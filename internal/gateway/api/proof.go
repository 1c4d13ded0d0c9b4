package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// A client that holds a data directory's admin token sends a challenge to ReadyPath, and sends the token only if the
// answer has the proof, which no server of another directory can make.
const (
	ReadyPath       = "/readyz"
	ChallengeHeader = "Weir-Challenge"
	ProofHeader     = "Weir-Proof"
)

// Proof answers a challenge without giving the token away.
func Proof(adminToken, challenge string) string {
	mac := hmac.New(sha256.New, []byte(adminToken))
	mac.Write([]byte("weir server proof\x00" + challenge))
	return hex.EncodeToString(mac.Sum(nil))
}
