package write

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// warrant is true of a plan that covers a change. Every Change has one.
type warrant func(model.Plan) bool

// removes covers a plan that is to delete the Machine.
func removes(machine model.Ref) warrant {
	return func(plan model.Plan) bool { return slices.Contains(plan.Intent.Targets, machine) }
}

// names covers a plan that has the object in any role.
func names(object model.Ref) warrant {
	return func(plan model.Plan) bool {
		return slices.Contains(slices.Concat(plan.Intent.Targets, plan.Spared, plan.Touches), object)
	}
}

func forces(machine model.Ref) warrant {
	return func(plan model.Plan) bool { return plan.Intent.Force && removes(machine)(plan) }
}

// resizes covers a scale-down or a replace of a Machine, whose set this object sizes.
func resizes(sizer, machine model.Ref) warrant {
	return func(plan model.Plan) bool {
		return plan.Intent.Operation != model.Delete && names(sizer)(plan) && names(machine)(plan)
	}
}

func replaces(machine model.Ref) warrant {
	return func(plan model.Plan) bool {
		ofReplace := plan.Intent.Operation == model.Replace || plan.Intent.Operation == model.Abort
		concerned := removes(machine)(plan) || slices.Contains(plan.Spared, machine)
		return ofReplace && concerned
	}
}

// succeeds covers a successor, which no plan can name before it exists, through the Machine that it came for.
func succeeds(successor, of model.Ref) warrant {
	return func(plan model.Plan) bool { return replaces(of)(plan) || removes(successor)(plan) }
}

func restarts(deployment model.Ref) warrant {
	return func(plan model.Plan) bool { return plan.Intent.MoveFirst && slices.Contains(plan.Touches, deployment) }
}

// terminates covers a plan that names an instance, with a proof. On GCP an ID is unique only within its zone.
func terminates(instanceID, zone string) warrant {
	isIt := func(r model.Record) bool { return r.InstanceID == instanceID && r.Zone == zone && r.Proof != "" }
	return func(plan model.Plan) bool { return slices.ContainsFunc(plan.Instances, isIt) }
}

// clears covers a plan that names a leftover, with a proof.
func clears(kind, id string) warrant {
	isIt := func(part model.Leftover) bool { return part.Kind == kind && part.ID == id && part.Proof != "" }
	return func(plan model.Plan) bool {
		return slices.ContainsFunc(plan.Instances, func(r model.Record) bool { return slices.ContainsFunc(r.Leftovers, isIt) })
	}
}
