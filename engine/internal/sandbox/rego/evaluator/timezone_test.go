package evaluator

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestTimesDoNotDependOnTheMachinesZone(t *testing.T) {
	// A process reads its zone once, so the test runs itself again in Berlin.
	if os.Getenv("TZ") != "Europe/Berlin" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ=Europe/Berlin")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	for rules, want := range map[string]string{
		`x := time.format(time.parse_ns("2006-01-02 15:04 MST", "2026-12-24 18:00 CET"))`:     `"2026-12-24T18:00:00Z"`,
		`x := time.format(time.parse_ns("RFC822", "24 Jul 26 18:00 CEST"))`:                   `"2026-07-24T18:00:00Z"`,
		`x := time.format(time.parse_ns("2006-01-02 15:04 -0700", "2026-12-24 18:00 +0100"))`: `"2026-12-24T17:00:00Z"`,
		`x := time.clock([0, "Local"])`:                                                       `[0,0,0]`,
		`x := time.clock([0, "Europe/Berlin"])`:                                               `[1,0,0]`,
		`x := time.date([-1, "Local"])`:                                                       `[1969,12,31]`,
		`x := time.weekday([-1, "Local"])`:                                                    `"Wednesday"`,
		`x := time.format([0, "Local", "15:04 MST"])`:                                         `"00:00 UTC"`,
		`x := time.add_date(json.unmarshal("[1767225600000000000, \"Local\"]"), 0, 6, 0)`:     `1782864000000000000`,
		`x := time.diff([1767225600000000000, "Local"], [1782864000000000000, "Local"])`:      `[0,6,0,0,0,0]`,
		`x := c if c := time.clock(0) with time.clock as [1, 2, 3]`:                           `[1,2,3]`,
	} {
		got, err := evaluate(t, rules+"\nanswer.reason := x", nil)
		if err != nil || got != `{"reason":`+want+`}` {
			t.Errorf("%s: got %s, %v; want %s", rules, got, err, want)
		}
	}
	for _, zone := range []string{"localtime", "./localtime", "posixrules"} {
		_, err := evaluate(t, `answer.reason := time.format([0, "`+zone+`"])`, nil)
		if err == nil || !strings.Contains(err.Error(), "p.rego:2:") || !strings.Contains(err.Error(), "unknown time zone") {
			t.Errorf("%s: got %v", zone, err)
		}
	}
	if name, _ := time.Unix(0, 0).Zone(); name != "CET" {
		t.Errorf("the process's zone is %s, and CronJobs need it to stay CET", name)
	}
}
