package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/source"
)

func TestWhatLooksLikeASecret(t *testing.T) {
	const boolOID, byteaOID, timestampOID, uuidOID = 16, 17, 1114, 2950
	for _, c := range []struct {
		typeOID uint32
		names   string
		want    bool
	}{
		{textOID, "password password_hash PasswordHash passwordhash encrypted_password hashed_password password_digest passwd user_pwd", true},
		{textOID, "api_token accessToken reset_password_token token token_hash refresh_tokens jwt password2 Pass-Phrase", true},
		{textOID, "client_secret otp_secret api_key APIKey secret_key aws_secret_access_key private_key_enc recovery_codes credentials", true},
		{byteaOID, "password_salt signing_key", true},
		{uuidOID, "session_token", true},
		{textOID, "token_count token_type token_id token_name password_changed_at password_policy secret_santa secretary tokenizer", false},
		{textOID, "key public_key sort_key api_key_id hash file_hash passport passenger bypass_code tokens footprint has_password", false},
		{textOID, "next_page_token sync_token", false},
		{intOID, "token password", false},
		{boolOID, "secret reset_password", false},
		{timestampOID, "last_password", false},
	} {
		for name := range strings.FieldsSeq(c.names) {
			if got := looksSecret(attribute(name, c.typeOID)); got != c.want {
				t.Errorf("%s of type %d looks secret: %v, want %v", name, c.typeOID, got, c.want)
			}
		}
	}
	enum := attribute("credential", textOID)
	enum.TypeFacts = []string{"1:basic"}
	if looksSecret(enum) {
		t.Error("an enum looks secret")
	}
}

func TestHiddenSecretsAreNotPointedOut(t *testing.T) {
	logins := tableWith(1, "logins", "id", "password", "token", "secret", "jwt")
	p, err := planInTurn(turn{tables: []source.Table{logins}},
		on(logins, listing("logins", "id", "password", "token", "secret"), omitting("*", "password"), masking("*", "token", "hmac")))
	if err != nil {
		t.Fatal(err)
	}
	if got := p.Tables[0].SecretColumns(); !slices.Equal(got, []string{"secret"}) {
		t.Errorf("got %v, want only secret", got)
	}
}
