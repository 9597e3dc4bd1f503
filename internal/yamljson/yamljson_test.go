package yamljson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestMarshalSortsMembersAndKeepsLines(t *testing.T) {
	got, err := Marshal(json.RawMessage(`{"z":9007199254740993,"script":"let a = 1;\nreturn a;","a":[1.50,"007","true",null,{}]}`))
	want := "a:\n  - 1.50\n  - \"007\"\n  - \"true\"\n  - null\n  - {}\nscript: |-\n  let a = 1;\n  return a;\nz: 9007199254740993\n"
	if got != want || err != nil {
		t.Errorf("got %v\n%s\nwant\n%s", err, got, want)
	}
}

func TestUnmarshal(t *testing.T) {
	type settings struct {
		Name  string          `json:"name"`
		Extra json.RawMessage `json:"extra"`
	}
	for text, want := range map[string]string{
		"\uFEFFname: kiln\r\nextra: [007, 2027-01-02, 1e3, no, ~]\r\n": `kiln ["007","2027-01-02",1e3,"no",null]`,
		"---\nname: &n kiln\nextra: {again: *n}":                       `kiln {"again":"kiln"}`,
		"title: kiln":                                                  `unknown field "title"`,
		"name: 12":                                                     "name has a number, and needs text: put it in quotes",
		"name: a\nname: b":                                             `line 2: "name" is given twice`,
		"name: a\n\textra: 1":                                          "line 2",
		"name: a\n---\nname: b":                                        "more than one document",
		"# nothing":                                                    "empty",
		"extra: &loop [*loop]":                                         "20 times as large",
	} {
		var read settings
		var got string
		if err := Unmarshal(text, &read); err != nil {
			got = err.Error()
		} else {
			got = read.Name + " " + string(read.Extra)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s; want %s", text, got, want)
		}
	}
}

func exactly(document []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	return tree
}

func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{`{"<<":"<<","":" a\n b\n"}`, `["\n\tx","1e400",1e400,-0,"~","a: b #c","\u0085\u2028\ud83d\ude00","x\r\ny \n"]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		if len(document) > 900 || !json.Valid(document) {
			_ = Unmarshal(string(document), new(any))
			return
		}
		text, err := Marshal(json.RawMessage(document))
		var back json.RawMessage
		if err == nil {
			err = Unmarshal(text, &back)
		}
		if err != nil || !reflect.DeepEqual(exactly(back), exactly(document)) {
			t.Errorf("%s became\n%s\nand then %s, %v", document, text, back, err)
		}
	})
}

func TestAliasesCannotMultiplyALongText(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, anchored := range []string{long, "{" + long + ": 1}"} {
		var values []any
		if err := Unmarshal("- &a "+anchored+strings.Repeat("\n- *a", 10), &values); err != nil || len(values) != 11 {
			t.Errorf("ten aliases give %d values, %v", len(values), err)
		}
		if err := Unmarshal("- &a "+anchored+strings.Repeat("\n- *a", 1000), &values); err == nil || !strings.Contains(err.Error(), "20 times as large") {
			t.Errorf("a thousand aliases give %v", err)
		}
	}
}
