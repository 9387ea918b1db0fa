package quorum

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
)

// Managed is true if something will replace a deleted control-plane Machine.
func Managed(s *facts.Snapshot) bool {
	return s.ControlPlane.Manager.Name != "" && s.ControlPlane.Idle == "" && s.ControlPlane.Unknown == ""
}

// Replaced is true if something will replace this control-plane Machine.
func Replaced(s *facts.Snapshot, m *facts.Machine) bool {
	if set := s.Set(m.Owner); set != nil {
		return machineset.Creates(set)
	}
	if IdleOwner(m) != nil || m.Fault(facts.FaultNoInfraCluster) != nil {
		return false
	}
	arbiter := m.Role == facts.EtcdOnly && m.Owner.Name == ""
	return Managed(s) && !arbiter
}

// IdleOwner returns the fault of a Machine whose control plane is paused or gone, or nil.
func IdleOwner(m *facts.Machine) *facts.Fault {
	for i, f := range m.Faults {
		idle := f.Kind == facts.FaultOwnerPaused || f.Kind == facts.FaultNoOwner
		if idle && !slices.Contains([]string{"Cluster", "MachineSet", "MachineDeployment"}, f.Object.Kind) {
			return &m.Faults[i]
		}
	}
	return nil
}
