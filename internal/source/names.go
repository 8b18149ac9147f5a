package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Names describes the catalog objects that a table's values can name. A regclass, or one of its kin, stores an oid and
// prints the object's present name, so a rename or a drop changes the value without an event.
type Names struct {
	// Objects holds them by the oid of the type that prints them. It is part of the fingerprint.
	Objects map[uint32]Objects `json:"objects"`
	// Columns says, by attnum, where the names stand in a column's values.
	Columns map[int16]*Naming `json:"-"`
}

// Objects lists the objects that can be renamed, by ascending oid: four bytes for the oid and eight for a hash of the
// name. A hash keeps the state small, and keeps out of it the names of tables that are not mirrored.
type Objects []byte

const objectBytes = 12

func (o Objects) byOID() map[uint32]uint64 {
	hashes := make(map[uint32]uint64, len(o)/objectBytes)
	for ; len(o) >= objectBytes; o = o[objectBytes:] {
		hashes[binary.BigEndian.Uint32(o)] = binary.BigEndian.Uint64(o[4:])
	}
	return hashes
}

func hashName(name []byte) uint64 {
	hash := fnv.New64a()
	hash.Write(name)
	return hash.Sum64()
}

// Equal reports whether the same objects have the same names.
func (n Names) Equal(other Names) bool {
	return maps.EqualFunc(n.Objects, other.Objects, func(a, b Objects) bool { return bytes.Equal(a, b) })
}

// Changed returns, by type, the oids of the objects that a column can name and that were renamed or dropped since an
// earlier fingerprint. It returns false if that one does not tell, as in state format 1.
func (n Names) Changed(before Names, num int16) (changed map[uint32][]uint32, known bool) {
	changed = map[uint32][]uint32{}
	for _, printer := range n.Columns[num].types() {
		earlier, listed := before.Objects[printer]
		if !listed {
			return nil, false
		}
		now := n.Objects[printer].byOID()
		for oid, hash := range earlier.byOID() {
			if now[oid] != hash {
				changed[printer] = append(changed[printer], oid)
			}
		}
	}
	return changed, true
}

// objectCatalog says where the objects that a type names are listed.
type objectCatalog struct{ table, schema, name string }

const (
	aclitemOID = 1033
	// firstUserOID is the least oid of an object that initdb has not made.
	firstUserOID = 16384
)

var objectCatalogs = map[uint32]objectCatalog{
	24:         {"pg_proc", "pronamespace", "oid::regproc"},
	2202:       {"pg_proc", "pronamespace", "oid::regprocedure"},
	2203:       {"pg_operator", "oprnamespace", "oid::regoper"},
	2204:       {"pg_operator", "oprnamespace", "oid::regoperator"},
	2205:       {"pg_class", "relnamespace", "oid::regclass"},
	2206:       {"pg_type", "typnamespace", "oid::regtype"},
	3734:       {"pg_ts_config", "cfgnamespace", "oid::regconfig"},
	3769:       {"pg_ts_dict", "dictnamespace", "oid::regdictionary"},
	4191:       {"pg_collation", "collnamespace", "oid::regcollation"},
	4089:       {"pg_namespace", "oid", "oid::regnamespace"},
	4096:       {"pg_roles", "0", "oid::regrole"},
	aclitemOID: {"pg_roles", "0", "rolname"},
}

// object is a row of an objectCatalog.
type object struct {
	OID uint32
	// Name is in the database's encoding.
	Name []byte
	// Fixed is set for what Postgres itself has put in pg_catalog.
	Fixed bool
}

// read leaves out temporary objects, whose coming and going would never let a fingerprint hold.
func (c objectCatalog) read(ctx context.Context, conn *pgx.Conn) ([]object, error) {
	rows, _ := conn.Query(ctx, fmt.Sprintf(`
		SELECT oid, convert_to(%[3]s::text, current_setting('server_encoding')), oid < %[4]d AND %[2]s = 'pg_catalog'::regnamespace
		FROM %[1]s WHERE NOT pg_is_other_temp_schema(%[2]s) ORDER BY oid`, c.table, c.schema, c.name, firstUserOID))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[object])
}

// readNames fills in the Names of the tables that have such columns, and asks nothing if none has.
func readNames(ctx context.Context, conn *pgx.Conn, tables []Table, types typeCatalog) error {
	read := map[uint32]Objects{}
	for i := range tables {
		names := Names{Objects: map[uint32]Objects{}, Columns: map[int16]*Naming{}}
		for at, a := range tables[i].Attributes {
			naming := types.naming(a.TypeOID)
			if naming == nil {
				continue
			}
			names.Columns[int16(at+1)] = naming
			for _, printer := range naming.types() {
				if read[printer] == nil {
					objects, err := objectCatalogs[printer].read(ctx, conn)
					if err != nil {
						return err
					}
					read[printer] = pack(objects)
				}
				names.Objects[printer] = read[printer]
			}
		}
		if len(names.Columns) > 0 {
			tables[i].ObjectNames = names
		}
	}
	return nil
}

func pack(objects []object) Objects {
	packed := Objects{}
	for _, o := range objects {
		if !o.Fixed {
			packed = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(packed, o.OID), hashName(o.Name))
		}
	}
	return packed
}

// Naming says where names stand in the values of a type. Exactly one of its fields is set.
type Naming struct {
	// printer is the oid of a type whose value is a name.
	printer uint32
	// element is that of an array, and bound that of a range or multirange.
	element, bound *Naming
	// fields are those of a composite, with nil for one that holds no name.
	fields []*Naming
}

// naming returns nil for a type whose values hold no name.
func (c typeCatalog) naming(oid uint32) *Naming {
	oid, _ = c.underDomains(oid, 0)
	if oid == 0 {
		return nil
	}
	t := c[oid]
	n := &Naming{element: c.naming(t.Element), bound: c.naming(t.Bound)}
	if _, prints := objectCatalogs[oid]; prints {
		n.printer = oid
	}
	for _, field := range t.Fields {
		n.fields = append(n.fields, c.naming(field))
	}
	if len(n.types()) == 0 {
		return nil
	}
	return n
}

// types returns the oids of the types that print the names.
func (n *Naming) types() []uint32 {
	if n == nil {
		return nil
	}
	if n.printer != 0 {
		return []uint32{n.printer}
	}
	types := slices.Concat(n.element.types(), n.bound.types())
	for _, field := range n.fields {
		types = append(types, field.types()...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}
