// Package runtime holds what operators control while Millrace runs: the
// workflow's versions, its switches, and the per-device limit.
package runtime

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/db"
)

// WorkflowCode names the one workflow.
const WorkflowCode = "device_report"

// The node codes. Operators' scripts and stored traces depend on them.
const (
	Ingress           = "MQTT_INGRESS"
	ParsePayload      = "PARSE_PAYLOAD"
	ValidateReport    = "VALIDATE_REPORT"
	NormalizeIdentity = "NORMALIZE_IDENTITY"
	WriteSeries       = "WRITE_INFLUX"
	WriteLatest       = "WRITE_REALTIME_REDIS"
	ProcessAlarm      = "PROCESS_ALARM"
	Dispatch          = "DISPATCH_SERIALPORT"
	Archive           = "ARCHIVE_MONGO"
)

// Version is the workflow's nodes, in order, as one release has them.
type Version struct {
	Number int
	Nodes  []string
}

// Position is a node's place in the version, or -1.
func (v Version) Position(node string) int { return slices.Index(v.Nodes, node) }

type graph struct {
	Nodes []graphNode `json:"nodes"`
	Edges []graphEdge `json:"edges"`
}

type graphNode struct {
	ID   string `json:"id"`
	Code string `json:"code"`
}

type graphEdge struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func chain(nodes []string) (g graph) {
	for position, code := range nodes {
		g.Nodes = append(g.Nodes, graphNode{ID: fmt.Sprintf("n%d", position), Code: code})
		if position > 0 {
			g.Edges = append(g.Edges, graphEdge{From: g.Nodes[position-1].ID, To: g.Nodes[position].ID})
		}
	}
	return g
}

// loadVersions gives every stored version, oldest first.
func loadVersions(tx *db.Tx) ([]Version, error) {
	var rows []struct {
		VersionNo int
		NodeCode  string
	}
	err := tx.Table("wf_version_node").Where("workflow_code = ?", WorkflowCode).Order("version_no, position").Find(&rows).Error
	var versions []Version
	for _, row := range rows {
		if len(versions) < row.VersionNo {
			versions = append(versions, Version{Number: row.VersionNo})
		}
		newest := &versions[len(versions)-1]
		newest.Nodes = append(newest.Nodes, row.NodeCode)
	}
	return versions, err
}

// define makes nodes the newest version, adding one if they differ from it, and gives all versions.
func define(tx *db.Tx, nodes []string) ([]Version, error) {
	versions, err := loadVersions(tx)
	if err != nil || len(versions) > 0 && slices.Equal(versions[len(versions)-1].Nodes, nodes) {
		return versions, err
	}
	added := Version{Number: len(versions) + 1, Nodes: nodes}
	graphJSON, err := json.Marshal(chain(nodes))
	if err != nil {
		return nil, err
	}
	statements := [][]any{
		{"INSERT INTO wf_definition VALUES (?, ?) ON CONFLICT (code) DO UPDATE SET version_no = excluded.version_no", WorkflowCode, added.Number},
		{"INSERT INTO wf_version VALUES (?, ?, ?, ?)", WorkflowCode, added.Number, string(graphJSON), time.Now().UnixMilli()},
		{"INSERT INTO wf_runtime_state VALUES (?, ?, '{}', '{}') ON CONFLICT DO NOTHING", WorkflowCode, statusRunning},
	}
	for position, code := range nodes {
		statements = append(statements, []any{"INSERT INTO wf_version_node VALUES (?, ?, ?, ?)", WorkflowCode, added.Number, position, code})
	}
	for _, statement := range statements {
		if err := tx.Exec(statement[0].(string), statement[1:]...).Error; err != nil {
			return nil, err
		}
	}
	return append(versions, added), nil
}
