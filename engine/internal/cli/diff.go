package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

type diffReport struct {
	Module   string `json:"module"`
	Revision string `json:"revision"`
	Point    string `json:"point"`
	// Replaces is the module that this one would replace. If it is empty, this one would run with the modules in Beside.
	Replaces string   `json:"replaces"`
	Beside   []string `json:"beside"`
	// FailedTest is the failure of one of the module's tests, for which the engine would refuse to load it.
	FailedTest string `json:"failedTest,omitempty"`
	// DecidedOnce means that both sides are what the object would get if it were made today.
	DecidedOnce bool         `json:"decidedOnce"`
	Totals      diffTotals   `json:"totals"`
	Differences []difference `json:"differences"`
	Skipped     []skipped    `json:"skipped"`

	mu sync.Mutex
	// objects records, for each object that was decided, whether any of its decisions differs.
	objects map[decision.Subject]bool
}

type diffTotals struct {
	Objects   int `json:"objects"`
	Differing int `json:"differing"`
	Decisions int `json:"decisions"`
	// Refused and Failed count the errors that the change would bring.
	Refused int `json:"refused"`
	Failed  int `json:"failed"`
}

type difference struct {
	Object  decision.Subject  `json:"object"`
	Changes []decision.Change `json:"changes"`
	Errors  []newError        `json:"errors,omitempty"`
}

type newError struct {
	Module  string           `json:"module"`
	Verdict decision.Verdict `json:"verdict"`
	Message string           `json:"message"`
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff DIR",
		Short: "Show which live objects a module would decide differently",
		Long: `Show which live objects a module would decide differently.

Each is decided twice, through its controller's own steps: by the modules that
serve, and with this one in the place of its namesake. Nothing is written. The
exit status is 1 if anything differs, or if the module fails on an object or a test.`,
		Example: "  engine diff policies/pool-timeouts\n  engine diff policies/pool-timeouts -o json",
		Args:    oneFolder,
	}
	flags := localFlags(cmd.Flags())
	target := clusterFlags(cmd.Flags())
	output := formatFlag(cmd, "")
	flags.nameFlag(cmd.Flags())
	rows := cmd.Flags().Int("max-rows", 100, "how many rows the table may have; 0 is all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		adoptLimits(cmd, target)
		return flags.read(cmd, args[0], func(f folder) error {
			report, err := diff(cmd, target, f)
			if err != nil {
				return err
			}
			if *output == "" {
				report.print(cmd, *rows)
			} else if err := output.print(cmd.OutOrStdout(), report); err != nil {
				return err
			}
			if len(report.Differences) > 0 || report.FailedTest != "" {
				cmd.SilenceErrors = true // the report has already explained the result
				return negativeResult{fmt.Errorf("%d objects differ", report.Totals.Differing)}
			}
			return nil
		})
	}
	return cmd
}

func diff(cmd *cobra.Command, target *cluster, f folder) (*diffReport, error) {
	ctx := cmd.Context()
	module, err := f.loader.Load(ctx, f.Request)
	if err != nil {
		return nil, err
	}
	defer module.Close()
	session, err := openDryRun(cmd, target, f.loader)
	if err != nil {
		return nil, err
	}
	defer session.close()
	p := app.PointNamed(module.Point)
	if !session.served(p.Name) {
		cmd.PrintErrf("warning: no engine in namespace %s (--namespace is the engine's) serves %s, "+
			"so this is for one in the stock controller's place, with default settings\n", session.store.Namespace, p.Name)
	}
	for _, m := range session.modules {
		if m.Name == module.Name && m.Point != p.Name {
			cmd.PrintErrf("warning: %s is on %s now; what its leaving changes there is not shown\n", m.Name, m.Point)
		}
	}
	report := &diffReport{
		Module:      module.Name,
		Revision:    module.Revision,
		Point:       p.Name,
		DecidedOnce: p.DecidedOnce,
		Differences: []difference{},
		Beside:      []string{},
		objects:     map[decision.Subject]bool{},
	}
	if err := module.Verify(ctx, f.Source); err != nil {
		report.FailedTest = decision.Headline(err)
	}
	options, _ := f.Source.Options() // the module has loaded, so its options are valid
	for _, m := range session.modules {
		if on, shadow := m.Serving(); on == p.Name && !shadow && m.Name == cmp.Or(options.Replaces, module.Name) {
			report.Replaces = m.Name + "@" + artifact.Short(m.Active)
		} else if on == p.Name && !shadow {
			report.Beside = append(report.Beside, m.Name)
		}
	}
	session.Set.Try(module, report.add)
	if err := session.walk(ctx, p.Name); err != nil {
		return nil, err
	}
	report.Skipped = append([]skipped{}, session.skipped...)
	slices.SortFunc(report.Skipped, func(a, b skipped) int { return bySubject(a.Object, b.Object) })
	slices.SortFunc(report.Differences, func(a, b difference) int { return bySubject(a.Object, b.Object) })
	return report, nil
}

func bySubject(a, b decision.Subject) int {
	return cmp.Or(
		strings.Compare(a.Kind, b.Kind),
		strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name),
		strings.Compare(a.Detail, b.Detail),
	)
}

func (r *diffReport) add(t decision.Trial) {
	d := difference{Object: t.Subject, Changes: append([]decision.Change{}, t.Changes()...)}
	for _, call := range t.After.Calls {
		// Count only new errors. They may be another module's: a guard can refuse its answer once it is merged with the candidate's.
		sameFailure := func(old decision.Record) bool { return old.Err != nil && old.Revision == call.Revision }
		if call.Err != nil && !slices.ContainsFunc(t.Before.Calls, sameFailure) {
			d.Errors = append(d.Errors, newError{call.Module, call.Verdict, decision.Headline(call.Err.Err)})
		}
	}
	object := t.Subject
	object.Detail = ""
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(d.Changes) > 0 && !r.objects[object] {
		r.Totals.Differing++
	}
	r.objects[object] = r.objects[object] || len(d.Changes) > 0
	r.Totals.Objects = len(r.objects)
	r.Totals.Decisions++
	for _, e := range d.Errors {
		if e.Verdict == decision.Refused {
			r.Totals.Refused++
		} else {
			r.Totals.Failed++
		}
	}
	if len(d.Changes)+len(d.Errors) > 0 {
		r.Differences = append(r.Differences, d)
	}
}

func (r *diffReport) print(cmd *cobra.Command, limit int) {
	var changes, errorRows, skippedRows [][]string
	occurrences := map[decision.Change]int{}
	for _, d := range r.Differences {
		for _, c := range d.Changes {
			changes = append(changes, []string{d.Object.String(), cmp.Or(d.Object.Detail, "-"), c.Field, cmp.Or(c.Old, "-"), cmp.Or(c.New, "-")})
			occurrences[c]++
		}
		for _, e := range d.Errors {
			errorRows = append(errorRows, []string{d.Object.String(), cmp.Or(d.Object.Detail, "-"), e.Module, string(e.Verdict), e.Message})
		}
	}
	for _, s := range r.Skipped {
		skippedRows = append(skippedRows, []string{s.Object.String(), s.Reason})
	}
	section := func(rows [][]string, header ...string) {
		if rows == nil {
			return
		}
		t := newTable(cmd, header...)
		shown := min(len(rows), cmp.Or(max(limit, 0), len(rows)))
		for _, row := range rows[:shown] {
			t.row(row...)
		}
		t.flush()
		if shown < len(rows) {
			cmd.Printf("... and %d more; see --max-rows\n", len(rows)-shown)
		}
		cmd.Println()
	}
	section(changes, "OBJECT", "UNDER", "FIELD", "OLD", "NEW")
	var totals [][]string
	for _, c := range slices.SortedFunc(maps.Keys(occurrences), func(a, b decision.Change) int {
		return cmp.Or(occurrences[b]-occurrences[a], strings.Compare(a.Field+a.Old+a.New, b.Field+b.Old+b.New))
	}) {
		if occurrences[c] > 1 {
			totals = append(totals, []string{fmt.Sprint(occurrences[c]), c.Field, cmp.Or(c.Old, "-"), cmp.Or(c.New, "-")})
		}
	}
	section(totals, "TIMES", "FIELD", "OLD", "NEW")
	section(errorRows, "OBJECT", "UNDER", "MODULE", "VERDICT", "ERROR")
	section(skippedRows, "NOT ASKED ABOUT", "WHY")
	cmd.Printf("%s@%s on %s: %d of %d objects would be decided differently; %d answers refused by a guard, %d failed\n",
		r.Module, artifact.Short(r.Revision), r.Point, r.Totals.Differing, r.Totals.Objects, r.Totals.Refused, r.Totals.Failed)
	switch {
	case r.Replaces != "":
		cmd.Printf("It takes the place of %s.\n", r.Replaces)
	case len(r.Beside) > 0:
		cmd.Printf("It is added to %s, and a field comes from the first module to set it. To replace one, give --name.\n",
			strings.Join(r.Beside, ", "))
	}
	if r.Totals.Objects == 0 {
		cmd.Println("The cluster has nothing that the engine would ask about at this point.")
	}
	if r.FailedTest != "" {
		cmd.Printf("The engine would refuse it: %s\n", r.FailedTest)
	}
	if r.DecidedOnce {
		cmd.Println(onceNote)
	}
}

const onceNote = "This is decided once, so existing objects keep what they have. Shown is what the same object would get today."
