package scratch

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// A source whose database stayed the user's would have the benchmark work there.
func TestWithParameter(t *testing.T) {
	for source, password := range map[string]string{
		"postgres://u:p%3F@h":                                     "p?",
		"postgresql+psycopg://u:p@h:5/shop":                       "p",
		"postgres://u:p@h,g/shop?application_name=a&dbname=other": "p",
		"postgres:///?host=h&user=u&password=p&database=shop":     "p",
		" host=h user=u dbname=shop password='a b=' ":             "a b=",
		"host=h user=u application_name=a password=cA==":          "cA==",
		"host=h user=u password=p dbname=":                        "p",
	} {
		changed := withParameter(withParameter(source, "application_name", "mark"), "dbname", "scratch")
		c, err := pgconn.ParseConfig(changed)
		if err != nil || c.Database != "scratch" || c.RuntimeParams["application_name"] != "mark" || c.Host != "h" || c.User != "u" || c.Password != password {
			t.Errorf("%q became %q: %v", source, changed, err)
		}
	}
}
