package relation_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
	"github.com/millrace/millrace/internal/platform/platformtest"
	"github.com/millrace/millrace/internal/relation"
)

// node is an id that holds its own name.
func node(name rune) model.EntityID {
	var id uuid.UUID
	copy(id[:], string(name))
	return model.EntityID{EntityType: "ASSET", ID: id}
}

func nameOf(id model.EntityID) string { return strings.TrimRight(string(id.ID[:]), "\x00") }

// graph stores an edge for each pair of names. A walk reads only relations, so the entities need not exist.
func graph(t testing.TB, edges [][2]rune) *relation.Service {
	stores := platformtest.Foundation(t)
	var rows []any
	for _, edge := range edges {
		rows = append(rows, node(edge[0]).ID.String(), node(edge[1]).ID.String(), "ASSET", "ASSET", relation.Contains, relation.Common, int64(1))
	}
	err := stores.DB.Write(t.Context(), func(tx *db.Tx) error {
		return tx.InsertRows("relation", []string{"from_id", "to_id", "from_type", "to_type", "type", "type_group", "version"}, rows)
	})
	if err != nil {
		t.Fatal(err)
	}
	return platformtest.Open(t, stores).Relations
}

func TestWalk(t *testing.T) {
	// A diamond from a to d, a cycle back to a, a loop at d, and the leaves e and x.
	relations := graph(t, [][2]rune{{'a', 'b'}, {'a', 'c'}, {'a', 'x'}, {'b', 'd'}, {'c', 'd'}, {'d', 'a'}, {'d', 'd'}, {'d', 'e'}})
	for _, c := range []struct {
		walk relation.Walk
		want string
	}{
		{relation.Walk{Root: node('a'), Direction: relation.From, MaxLevel: 1}, "ab ac ax"},
		{relation.Walk{Root: node('a'), Direction: relation.From, MaxLevel: 2}, "ab ac ax bd cd"},
		{relation.Walk{Root: node('a'), Direction: relation.From}, "ab ac ax bd cd da dd de"},
		{relation.Walk{Root: node('a'), Direction: relation.From, MaxLevel: 2, LastLevelOnly: true}, "ax bd cd"},
		{relation.Walk{Root: node('a'), Direction: relation.From, MaxLevel: -1, LastLevelOnly: true}, "ax de"},
		{relation.Walk{Root: node('e'), Direction: relation.To, MaxLevel: 2}, "bd cd dd de"},
		{relation.Walk{Root: node('x'), Direction: relation.To, MaxLevel: 2, LastLevelOnly: true}, "da"},
		{relation.Walk{Root: node('e'), Direction: relation.From}, ""},
		{relation.Walk{Root: node('a'), Direction: relation.From, TypeGroup: "DASHBOARD"}, ""},
	} {
		found, err := relations.Walk(t.Context(), c.walk)
		var edges []string
		for _, r := range found {
			edges = append(edges, nameOf(r.From)+nameOf(r.To))
		}
		if slices.Sort(edges); err != nil || strings.Join(edges, " ") != c.want {
			t.Errorf("Walk(%+v) = %v, %v; want %s", c.walk, edges, err, c.want)
		}
	}
}

func TestAWalkThatIsTooDeepIsRefused(t *testing.T) {
	var chain [][2]rune
	for name := range rune(1001) {
		chain = append(chain, [2]rune{name, name + 1})
	}
	relations := graph(t, chain)
	if found, err := relations.Walk(t.Context(), relation.Walk{Root: node(1), Direction: relation.From}); err != nil || len(found) != 1000 {
		t.Errorf("1000 levels give %d relations, %v", len(found), err)
	}
	if _, err := relations.Walk(t.Context(), relation.Walk{Root: node(0), Direction: relation.From}); !errors.Is(err, model.ErrInvalid) {
		t.Errorf("1001 levels give %v", err)
	}
}

func TestAWalkThatIsTooWideIsRefused(t *testing.T) {
	relations := graph(t, tree(3))
	whole := relation.Walk{Root: node(0), Direction: relation.From}
	relations.LimitWalks(303)
	if found, err := relations.Walk(t.Context(), whole); err != nil || len(found) != 303 {
		t.Errorf("at the limit: %d relations, %v", len(found), err)
	}
	relations.LimitWalks(302)
	if found, err := relations.Walk(t.Context(), whole); found != nil || !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), "302 relations") {
		t.Errorf("past the limit: %d relations, %v", len(found), err)
	}
}

// tree has a root, halls under it, and 100 machines in each hall.
func tree(halls rune) (edges [][2]rune) {
	const firstMachine = 0x10000
	for hall := range halls {
		edges = append(edges, [2]rune{0, 1 + hall})
		for machine := range rune(100) {
			edges = append(edges, [2]rune{1 + hall, firstMachine + 100*hall + machine})
		}
	}
	return edges
}

func BenchmarkWalkOf100000(b *testing.B) {
	relations := graph(b, tree(1000))
	for b.Loop() {
		if found, err := relations.Walk(b.Context(), relation.Walk{Root: node(0), Direction: relation.From, MaxLevel: 2}); len(found) != 101_000 {
			b.Fatalf("found %d relations, %v", len(found), err)
		}
	}
}
