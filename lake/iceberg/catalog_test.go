package iceberg

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
)

// renamingCatalog is what SeaweedFS's catalog is not: it gives out tokens, names its own prefix, and renames tables.
type renamingCatalog struct {
	mu     sync.Mutex
	tables map[string]table.Metadata
}

const clientSecret = "client-secret-5b1e"

func (c *renamingCatalog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status, answer := c.answer(r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, answer)
}

func (c *renamingCatalog) answer(r *http.Request) (int, string) {
	refuse := func(status int, message string) (int, string) {
		return status, fmt.Sprintf(`{"error": {"message": %q, "code": %d}}`, message, status)
	}
	name, isTable := strings.CutPrefix(r.URL.Path, "/v1/own/namespaces/main/tables")
	name = strings.TrimPrefix(name, "/")
	var body struct {
		Name, Location      string
		Schema              *iceberg.Schema
		Properties          iceberg.Properties
		Updates             table.Updates
		Source, Destination struct{ Name string }
	}
	var err error
	switch {
	case r.URL.Path == "/v1/oauth/tokens" && r.FormValue("client_secret") == clientSecret && r.FormValue("scope") == "PRINCIPAL_ROLE:ALL":
		return http.StatusOK, `{"access_token": "granted", "token_type": "bearer", "expires_in": 3600}`
	case r.Header.Get("Authorization") != "Bearer granted":
		return refuse(http.StatusUnauthorized, "who is "+r.Header.Get("Authorization")+r.FormValue("client_secret"))
	case r.URL.Path == "/v1/config" && r.FormValue("warehouse") == "shop":
		return http.StatusOK, `{"defaults": {}, "overrides": {"prefix": "own"}}`
	case r.URL.Path == "/v1/own/namespaces/main":
		return http.StatusOK, `{"namespace": ["main"]}`
	case r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&body) != nil:
		return refuse(http.StatusBadRequest, "no request")
	case r.URL.Path == "/v1/own/tables/rename":
		c.tables[body.Destination.Name] = c.tables[body.Source.Name]
		delete(c.tables, body.Source.Name)
		return http.StatusNoContent, ""
	case isTable && name == "":
		name = body.Name
		c.tables[name], err = table.NewMetadata(body.Schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, body.Location, body.Properties)
	case c.tables[name] == nil:
		return refuse(http.StatusNotFound, "no such thing")
	case r.Method == http.MethodPost:
		c.tables[name], err = table.UpdateTableMetadata(c.tables[name], body.Updates, "")
	}
	metadata, _ := json.Marshal(c.tables[name])
	if err != nil {
		return refuse(http.StatusBadRequest, err.Error())
	}
	return http.StatusOK, fmt.Sprintf(`{"metadata-location": "/nowhere", "metadata": %s}`, metadata)
}

func TestACatalogKeepsARenamedTable(t *testing.T) {
	t.Parallel()
	listed := &renamingCatalog{tables: map[string]table.Metadata{}}
	server := httptest.NewServer(listed)
	defer server.Close()
	catalog := Catalog{URL: server.URL, Warehouse: "shop", Credential: "me:" + clientSecret, Scope: "PRINCIPAL_ROLE:ALL"}
	l := laketest.Fresh(t)
	send := func(name string) table.Metadata {
		receipt, err := catalog.Send(t.Context(), publish(t, l, Options{Catalog: catalog}, name).Backlog)
		laketest.Must(t, err)
		laketest.Must(t, Record(t.Context(), l, receipt, 0))
		return listed.tables[name]
	}
	laketest.Exec(t, l, "CREATE TABLE lake.a (tags INT[], gone INT, id INT)", "ALTER TABLE lake.a DROP gone")
	before := send("a")
	laketest.Exec(t, l, "ALTER TABLE lake.a RENAME TO b")
	after := send("b")
	var ids []int
	for _, field := range after.CurrentSchema().Fields() {
		ids = append(ids, field.ID)
	}
	if len(listed.tables) != 1 || after.TableUUID() != before.TableUUID() || after.Location() != l.DataPath()+"main/b" ||
		len(after.Snapshots()) != 1 || !slices.Equal(ids, []int{1, 4}) {
		t.Errorf("the catalog has %d tables, and %+v", len(listed.tables), after)
	}
	if !publish(t, l, Options{Catalog: catalog}, "b").Backlog.Empty() {
		t.Error("the catalog is sent what it has")
	}

	laketest.Must(t, Catalog{URL: server.URL, Warehouse: "shop", Token: "granted"}.Reach(t.Context()))
	for _, wrong := range []Catalog{{URL: server.URL, Token: "wrong-secret"}, {URL: server.URL, Credential: "me:wrong-secret"}} {
		err := wrong.Reach(t.Context())
		laketest.WantFault(t, err, fault.Act, fault.IcebergCatalog)
		if strings.Contains(err.Error(), "wrong-secret") {
			t.Errorf("the error shows the secret: %v", err)
		}
	}
}

func TestSettingsOfACatalogThatCannotBeRight(t *testing.T) {
	for _, c := range []Catalog{
		{URL: "catalog:8181"}, {URL: "https://me:secret@host"}, {URL: "https://host?token=secret"},
		{URL: "https://host", OAuthURL: "secret"}, {URL: "https://host", Token: "secret", SigV4: "glue"},
	} {
		err := c.Check()
		laketest.WantFault(t, err, fault.Usage, fault.ConfigInvalid)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
	if region := awsHost.FindStringSubmatch("https://glue.us-gov-west-1.amazonaws.com/iceberg"); region == nil || region[1] != "us-gov-west-1" {
		t.Errorf("the region of Glue is %q", region)
	}
}
