package cdc

import (
	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// texts gathers some columns of many rows as Postgres prints them, for a question to the source.
type texts struct {
	columns  []int
	printers []func(value []byte) ([]byte, error)
	// values has a list for each column, with nil for NULL. They lie in buffer, which is never nil, so that no empty text is.
	values [][][]byte
	buffer []byte
}

func (c *Changes) newTexts(columns []int) *texts {
	t := &texts{columns: columns, values: make([][][]byte, len(columns)), buffer: []byte{}}
	for _, column := range columns {
		t.printers = append(t.printers, arrowconv.Printer(c.columns[column]))
	}
	return t
}

func (t *texts) add(cells []pgoutput.Cell) error {
	for i, column := range t.columns {
		var text []byte
		if cell := cells[column]; cell.Tag() != pgoutput.TagNull {
			printed, err := t.printers[i](cell.Value())
			if err != nil {
				return err
			}
			t.buffer = append(t.buffer, printed...)
			text = t.buffer[len(t.buffer)-len(printed):]
		}
		t.values[i] = append(t.values[i], text)
	}
	return nil
}

func (t *texts) reset() {
	t.buffer = t.buffer[:0]
	for i := range t.values {
		t.values[i] = t.values[i][:0]
	}
}
