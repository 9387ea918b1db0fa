package preflight

// groups is every check, in order. unsettled and unchecked come last, since they look at what the others have left.
var groups = []struct {
	name   string
	checks []*check
}{
	{"Machine", []*check{
		hostsController, missingProviderSpec, missingLabels, missingFinalizer, noNode, nodeUnlinked,
		lifecycleHook, controllerDown, missingReference, bareMetalHost,
	}},
	{"Health", []*check{nodeUnhealthy, providerError, etcdDegraded, setShort}},
	{"Control plane", []*check{
		etcdQuorum, etcdRevision, controlPlaneReplacement, masterSuccessor, apiLoadBalancer, controlPlaneCordoned, skipDrainHooks, etcdBackup,
	}},
	{"Drain", []*check{pdbBlocksDrain, pdbOverlap, evictionWebhook, noRoom, podStuck, podReturns, lastReplica, moveFirst, drainSkipped}},
	{"Data", []*check{localVolume, attachedVolume, unmanagedPod, jobInterrupted, emptyDirData}},
	{"Fleet", []*check{machineFailed, nodeMissing, nodeWithoutMachine, duplicateInstance, foreignCluster, paused, openOrphan}},
	{"Health checks", []*check{mhcStrategy, mhcBlocked, mhcSelector, mhcOverlap, mhcConditions, mhcImpact, remediationLoop}},
	{"Sets", []*check{machineOutdated, willBeReplaced, scaleDownAmbiguous, autoscalerConflict}},
	{"Updates", []*check{updateBlocked, updateStuck, nodeCordoned}},
	{"The operation", []*check{deletionStuck, forceUnsafe, operationAbandoned, unsettled, unchecked}},
}

// drainChecks are those that also hold for a Node without a Machine.
var drainChecks = []*check{
	pdbBlocksDrain, pdbOverlap, evictionWebhook, noRoom, podStuck, podReturns, lastReplica, localVolume, unmanagedPod, jobInterrupted,
	emptyDirData,
}
