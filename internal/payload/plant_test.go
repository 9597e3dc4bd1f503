package payload

import (
	"strings"
	"testing"
)

func envelope(data string) string { return `{"deviceCode":"FO-7","data":` + data + `}` }

func TestPlantData(t *testing.T) {
	check(t, FormPlant, defaults(),
		is(envelope(`{"t":1,"h":2}`), "t=int:1 h=int:2"),
		is(envelope(`[{"t":1}]`), "t=int:1"),
		is(envelope(`[{"t":1},{"t":2}]`), "t.0=int:1 t.1=int:2"),
		is(envelope(`[{"t":1},null,{"t":3}]`), "t.0=int:1 t.2=int:3", "null element"),
		is(envelope(`[{"point":"07","t":1},{"t":2,"point":8}]`), "t.07=int:1 t.8=int:2"),
		is(envelope(`[{"point":"a","t":1},{"t":2,"point":null,"ts":null}]`), "t.a=int:1 t=int:2"),
		is(envelope(`[{"point":" ","t":1},{"point":"b","t":2}]`), "t.b=int:2", `"point" is blank`),
		is(envelope(`[{"point":"a","t":nan,"h":3}]`), "h.a=int:3", `"t.a" is not a finite`),
		is(envelope(`[{"point":"`+strings.Repeat("p", 254)+`","t":1},{"point":"`+strings.Repeat("q", 999)+`","t":1}]`), "", "255 bytes", "255 bytes"),
		is(envelope(`[{"t":1,"ts":1780000098000},{"ts":1780000099000,"point":4,"values":{"t":2}}]`), "t=int:1@-2s t.4=int:2@-1s"),
		is(envelope(`[{"ts":10,"t":1},{"ts":20,"t":2}]`), "t=int:1 t=int:2@1ns", "clock is broken"),
		is(`{"data":[{"point":1,"t":5}],"battery":90,"ts":1780000099000,"deviceCode":"A"}`, "battery=int:90@-1s t.1=int:5@-1s"),
		is(`{"deviceCode":"A","ts":0,"battery":90,"data":[{"t":1},{"t":2}]}`, "battery=int:90 t.0=int:1 t.1=int:2", "clock is broken"),
	)
}

func TestAProfileNamesThePointMember(t *testing.T) {
	options := defaults()
	options.PointMember = "metre"
	check(t, FormPlant, options, is(envelope(`[{"metre":12.5,"t":1,"point":3}]`), "t.12.5=int:1 point.12.5=int:3"))
}

func TestAPlantTsThatIsNoTimeIsFlagged(t *testing.T) {
	for _, payload := range []string{`{"ts":"noon","data":{"t":1}}`, envelope(`{"ts":"noon","t":1}`)} {
		if result := mustParse(t, FormPlant, payload, defaults()); !strings.Contains(result.BadTime, `"noon" is not a time`) {
			t.Errorf("%s: %+v", payload, result)
		}
	}
}

func TestGatewayElements(t *testing.T) {
	check(t, FormGateway, defaults(),
		is(`{"A":[{"ts":1780000099000,"values":{"v":1},"metadata":{"connector":"x"}},{"v":2}]}`, "v=int:1@-1s v=int:2"),
		is(`{"A":{"v":1,"metadata":"rev B"}}`, "v=int:1 metadata=text:rev B"),
		is(`{"A":[]}`, ""),
	)
}
