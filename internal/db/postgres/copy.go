package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The frame of COPY's binary format.
const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
	nullLength  = math.MaxUint32
)

// maxKeptBuffer keeps one large transaction from holding its memory for ever.
const maxKeptBuffer = 2 << 20

// copyBuffer gathers rows for one table. pgx's CopyFrom would look up a codec for
// every value, and could not take rows whose memory the caller goes on to reuse.
type copyBuffer struct {
	table     string
	columns   []string
	statement string
	data      []byte
}

func newCopyBuffer(table string, columns []string) *copyBuffer {
	return &copyBuffer{
		table: table, columns: slices.Clone(columns), data: []byte(copyHeader),
		statement: "COPY " + table + " (" + strings.Join(columns, ",") + ") FROM STDIN BINARY",
	}
}

func (c *copyBuffer) add(values []any) error {
	data := c.data
	for row := range slices.Chunk(values, len(c.columns)) {
		data = binary.BigEndian.AppendUint16(data, uint16(len(row)))
		for _, value := range row {
			switch value := value.(type) {
			case nil:
				data = binary.BigEndian.AppendUint32(data, nullLength)
			case int64:
				data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(data, 8), uint64(value))
			case string:
				data = appendField(data, value)
			case []byte:
				data = appendField(data, value)
			case bool:
				if data = appendField(data, "\x00"); value {
					data[len(data)-1] = 1
				}
			default:
				return fmt.Errorf("insert into %s: a value is a %T", c.table, value)
			}
		}
	}
	c.data = data
	return nil
}

func appendField[T string | []byte](data []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint32(data, uint32(len(field))), field...)
}

func (c *copyBuffer) hasRows() bool { return len(c.data) > len(copyHeader) }

func (c *copyBuffer) send(ctx context.Context, conn *pgconn.PgConn) error {
	if !c.hasRows() {
		return nil
	}
	_, err := conn.CopyFrom(ctx, bytes.NewReader(append(c.data, copyTrailer...)), c.statement)
	return err
}

func (c *copyBuffer) reset() {
	if c.data = c.data[:len(copyHeader)]; cap(c.data) > maxKeptBuffer {
		c.data = []byte(copyHeader)
	}
}
