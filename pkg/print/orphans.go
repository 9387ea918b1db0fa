package print

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

type orphanList struct {
	header
	Items []orphanItem `json:"items"`
	// Unexplained bear the cluster's mark, and are not known to be leaks.
	Unexplained []orphanItem `json:"unexplained,omitempty"`
	Unread      []string     `json:"unread,omitempty"`
}

type orphanItem struct {
	model.Record
	Advice provider.Advice `json:"advice"`
}

// OrphanList prints records, and for each open one the provider's own commands.
// A program also gets unread, which names what could not be read.
func (p *Printer) OrphanList(records []model.Record, unread []string) {
	isUnexplained := func(r model.Record) bool { return r.State == model.StateUnexplained }
	explained := slices.DeleteFunc(slices.Clone(records), isUnexplained)
	unexplained := slices.DeleteFunc(slices.Clone(records), func(r model.Record) bool { return !isUnexplained(r) })
	if p.document(orphanList{kind("OrphanList"), advised(explained), advised(unexplained), unread}) {
		return
	}
	p.records(explained)
	if len(explained) > 0 && len(unexplained) > 0 {
		p.write("\n")
	}
	p.unexplained(unexplained)
}

func advised(records []model.Record) []orphanItem {
	items := []orphanItem{}
	for _, r := range records {
		items = append(items, orphanItem{r, provider.Advise(r)})
	}
	return items
}

func (p *Printer) records(records []model.Record) {
	if len(records) == 0 {
		return
	}
	p.recordTable(records)
	for _, r := range records {
		if r.State.Orphaned() {
			p.write("\n" + p.paint(clean(record.Title(r)), color.Bold) + "\n")
			p.advice(r)
		}
	}
	if slices.ContainsFunc(records, func(r model.Record) bool { return r.State == model.StatePending }) {
		p.write("\n")
		p.paragraph(0, `A pending record is of a deletion whose end nothing shows. `+
			`"orphans verify" asks the cloud; where it cannot, check by hand, and forget the record.`)
	}
}

func (p *Printer) unexplained(records []model.Record) {
	if len(records) == 0 {
		return
	}
	p.paragraph(0, `Unexplained: these bear the cluster's mark, and are not known to be leaks. "orphans terminate" refuses them.`)
	rows := [][]string{{"NAME", "INSTANCE", "LOCATION", "NODE", "WHY"}}
	for _, r := range records {
		rows = append(rows, []string{r.Lookup.Name, shortID(r.InstanceID), cmp.Or(r.Zone, r.Region), r.Node, r.Doubt})
	}
	p.table(rows, "LOCATION", "NODE")
}

func (p *Printer) recordTable(records []model.Record) {
	rows := [][]string{{"MACHINE", "INSTANCE", "CLUSTER", "PROVIDER", "LOCATION", "STATE", "AGE"}}
	for _, r := range records {
		instance := cmp.Or(shortID(r.InstanceID), r.ProviderID)
		rows = append(rows, []string{
			cmp.Or(r.Machine.Name, r.Lookup.Name), instance, r.InfraID, r.Provider, cmp.Or(r.Zone, r.Region),
			string(r.State), text.Duration(time.Since(r.RecordedAt)),
		})
	}
	if p.Wide {
		rows[0] = append(rows[0], "NODE", "BY", "WHY", "CAUSE")
		for i, r := range records {
			rows[i+1] = append(rows[i+1], r.Node, r.RecordedBy, r.Why, causeOf(r))
		}
		p.table(rows)
		return
	}
	expendable := []string{"CLUSTER", "PROVIDER", "LOCATION", "AGE"}
	if slices.ContainsFunc(records, func(r model.Record) bool { return r.InfraID != records[0].InfraID }) {
		expendable = expendable[1:]
	}
	p.table(rows, expendable...)
}

// causeOf is the plugin's own reason for a record.
func causeOf(r model.Record) string {
	if r.Evidence != "" {
		return r.Reason + ": " + r.Evidence
	}
	return r.Reason
}

// removals lists what goes with a plan's instance, each with its proof.
func (p *Printer) removals(r model.Record) {
	if r.Proof == "" && len(r.Leftovers) == 0 {
		return
	}
	p.write("\n" + p.paint(clean(record.Title(r)), color.Bold) + "\n")
	if r.Proof != "" {
		p.paragraph(2, fmt.Sprintf("Terminate instance %s. Proof: %s.", shortID(r.InstanceID), r.Proof))
	}
	for _, part := range r.Leftovers {
		switch {
		case part.Kept:
			p.paragraph(2, fmt.Sprintf("Detach and keep %s %s.", part.Kind, part.Name))
		case part.Proof == "":
			p.paragraph(2, fmt.Sprintf("Leave %s %s alone: nothing shows that it is this cluster's.", part.Kind, part.Name))
		default:
			p.paragraph(2, fmt.Sprintf("Delete %s %s. Proof: %s.", part.Kind, part.Name, part.Proof))
		}
	}
}

func (p *Printer) advice(r model.Record) {
	if r.State == model.StateLeftovers {
		var left []string
		for _, part := range r.Leftovers {
			left = append(left, part.Kind+" "+part.Name)
		}
		const next = `"orphans terminate" removes what is proven to be this cluster's.`
		p.paragraph(2, "The instance is gone, and has left "+strings.Join(left, ", ")+". "+next)
		return
	}
	advice := provider.Advise(r)
	if r.Evidence != "" {
		p.paragraph(2, "It was a Machine's: "+r.Evidence+".")
	}
	if r.InstanceID == "" {
		clues := append([]string{"name " + cmp.Or(r.Lookup.Name, r.Machine.Name)}, r.Lookup.Addresses...)
		p.paragraph(2, "It has no known ID, which does not prove that there is no instance. Look for "+strings.Join(clues, ", ")+".")
	}
	for _, step := range [][2]string{{"Inspect: ", advice.Inspect}, {"Delete:  ", advice.Delete}} {
		if step[1] != "" {
			p.write("  " + step[0])
			p.command(0, step[1])
		}
	}
	if advice.Delete != "" && provider.ReusesIDs(r.Provider) {
		p.paragraph(2, "It first checks that the instance is older than this record. If it prints nothing, it has deleted nothing.")
	}
	if advice.Withheld != "" {
		p.paragraph(2, "No command to delete it is given, since "+advice.Withheld+".")
	}
	if advice.Leaks != "" {
		p.paragraph(2, "Also left behind: "+advice.Leaks+".")
	}
}
