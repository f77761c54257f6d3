package imapi

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"time"
)

// An authCode is Base64 of a MAC, the expiry, a serial number and the user id.
// Like Wildfire's, it needs no state, so any server with the same secret accepts it.
const (
	authCodeLifetime = 60 * time.Second
	expiryAndSerial  = 16
)

// AuthCode returns a new code for the user, reusable for 60 s.
func (s *Server) AuthCode(user string) string { return s.AuthCodeValidFor(user, authCodeLifetime) }

// AuthCodeValidFor returns a new code with another lifetime. A negative one gives an expired code.
func (s *Server) AuthCodeValidFor(user string, lifetime time.Duration) string {
	claim := binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(lifetime).UnixMilli()))
	claim = binary.BigEndian.AppendUint64(claim, uint64(s.issued.Add(1)))
	claim = append(claim, user...)
	return base64.StdEncoding.EncodeToString(append(s.mac(claim), claim...))
}

func (s *Server) mac(claim []byte) []byte {
	h := hmac.New(sha256.New, []byte(s.Secret))
	h.Write(claim)
	return h.Sum(nil)
}

func (s *Server) userInfo(in request) (int, any) {
	if in.AuthCode == "" {
		return codeBadParameter, nil
	}
	raw, err := base64.StdEncoding.DecodeString(in.AuthCode)
	if err != nil {
		// Wildfire lets the decoder's exception escape.
		return http.StatusInternalServerError, nil
	}
	if len(raw) < sha256.Size+expiryAndSerial {
		return codeBadAuthCode, nil
	}
	mac, claim := raw[:sha256.Size], raw[sha256.Size:]
	expiry := time.UnixMilli(int64(binary.BigEndian.Uint64(claim)))
	if !hmac.Equal(mac, s.mac(claim)) || time.Now().After(expiry) {
		return codeBadAuthCode, nil
	}
	user := string(claim[expiryAndSerial:])
	return codeOK, map[string]string{"userId": user, "displayName": user}
}
