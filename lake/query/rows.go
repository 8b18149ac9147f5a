package query

import "database/sql"

// Column describes a column of a query's result.
type Column struct {
	Name string `json:"name"`
	// Type is a DuckDB type.
	Type string `json:"type"`
}

// Rows is a query's result. It must be closed.
type Rows struct {
	columns []Column
	values  []sql.NullString
	next    func(values []sql.NullString) (bool, error)
	close   func()
	ended   bool
	err     error
}

// Columns describes the result.
func (r *Rows) Columns() []Column { return r.columns }

// Next moves to the next row, and reports whether there is one.
func (r *Rows) Next() bool {
	if !r.ended {
		var more bool
		more, r.err = r.next(r.values)
		r.ended = !more
	}
	return !r.ended
}

// Values returns the current row as DuckDB prints it. It is valid until Next is called.
func (r *Rows) Values() []sql.NullString { return r.values }

// Err returns the error that ended the result early, if any.
func (r *Rows) Err() error { return r.err }

// Close frees the result.
func (r *Rows) Close() error {
	if r.close != nil {
		r.close()
	}
	r.close = nil
	r.ended = true
	return nil
}

// heldRows returns a result that is in memory.
func heldRows(columns []Column, held [][]sql.NullString) *Rows {
	return &Rows{columns: columns, values: make([]sql.NullString, len(columns)), next: func(values []sql.NullString) (bool, error) {
		if len(held) == 0 {
			return false, nil
		}
		copy(values, held[0])
		held = held[1:]
		return true, nil
	}}
}
