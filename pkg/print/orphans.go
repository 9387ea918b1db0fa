package print

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/internal/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

type orphanList struct {
	header
	Items  []orphanItem `json:"items"`
	Unread []string     `json:"unread,omitempty"`
}

type orphanItem struct {
	model.Record
	Advice provider.Advice `json:"advice"`
}

// Orphans prints records, and for each open one the provider's own commands.
func (p *Printer) Orphans(records []model.Record) { p.OrphanList(records, nil) }

// OrphanList is Orphans for a list that may be incomplete. A program also gets unread, which names what could not be read.
func (p *Printer) OrphanList(records []model.Record, unread []string) {
	items := []orphanItem{}
	for _, r := range records {
		items = append(items, orphanItem{r, provider.Advise(r)})
	}
	if p.document(orphanList{kind("OrphanList"), items, unread}) || len(records) == 0 {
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
		p.paragraph(0, `A pending record is of a deletion whose end nothing shows. "orphans verify" asks the cloud; where it cannot, check by hand, and forget the record.`)
	}
}

func (p *Printer) recordTable(records []model.Record) {
	rows := [][]string{{"MACHINE", "INSTANCE", "CLUSTER", "PROVIDER", "LOCATION", "STATE", "AGE"}}
	for _, r := range records {
		instance := cmp.Or(shortID(r.InstanceID), r.ProviderID)
		rows = append(rows, []string{
			cmp.Or(r.Machine.Name, r.Lookup.Name), instance, r.InfraID, r.Provider, cmp.Or(r.Zone, r.Region), string(r.State), text.Duration(time.Since(r.RecordedAt)),
		})
	}
	expendable := []string{"CLUSTER", "PROVIDER", "LOCATION", "AGE"}
	if slices.ContainsFunc(records, func(r model.Record) bool { return r.InfraID != records[0].InfraID }) {
		expendable = expendable[1:]
	}
	p.table(rows, expendable...)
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
		p.paragraph(2, "The instance is gone, and has left "+strings.Join(left, ", ")+`. "orphans terminate" removes that.`)
		return
	}
	advice := provider.Advise(r)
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
	if advice.Leaks != "" {
		p.paragraph(2, "Also left behind: "+advice.Leaks+".")
	}
}
