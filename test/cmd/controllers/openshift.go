package main

import (
	"context"
	"errors"
	"net/http/httptest"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/api/features"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	"github.com/openshift/machine-api-operator/pkg/controller/machinehealthcheck"
	"github.com/openshift/machine-api-operator/pkg/controller/machineset"
	"github.com/openshift/machine-api-operator/pkg/controller/nodelink"
	"github.com/openshift/machine-api-operator/pkg/webhooks"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/component-base/featuregate"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func setUpOpenShift(ctx context.Context, mgr manager.Manager, direct client.Client) error {
	gate := featuregate.NewFeatureGate()
	for _, name := range []configv1.FeatureGateName{features.FeatureGateMachineAPIMigration, features.FeatureGateVSphereHostVMGroupZonal, features.FeatureGateVSphereMultiDisk} {
		if err := gate.Add(map[featuregate.Feature]featuregate.FeatureSpec{featuregate.Feature(name): {}}); err != nil {
			return err
		}
	}
	if *webhook || *defaults {
		if err := serveWebhook(ctx, direct, gate); err != nil {
			return err
		}
	}
	return errors.Join(
		machine.AddWithActuator(mgr, newActuators(mgr, direct, gate), gate),
		ipamv1.AddToScheme(direct.Scheme()),
		machineset.Add(adoptingManager{mgr, direct}, manager.Options{}, gate),
		machinehealthcheck.Add(mgr, manager.Options{}),
		nodelink.Add(mgr, manager.Options{}),
		holdLease(mgr, direct, standin.MachineNamespace, "cluster-api-provider-aws-leader"),
	)
}

func serveWebhook(ctx context.Context, direct client.Client, gate featuregate.MutableFeatureGate) error {
	validator, err := webhooks.NewMachineValidator(direct, gate)
	if err != nil {
		return err
	}
	defaulter, err := webhooks.NewMachineDefaulter()
	if err != nil {
		return err
	}
	validating, mutating := webhooks.MachineValidatingWebhook(), webhooks.MachineMutatingWebhook()
	validating.ClientConfig = reach(httptest.NewTLSServer(validator), "")
	mutating.ClientConfig = reach(httptest.NewTLSServer(defaulter), "")
	if *defaults {
		return register(ctx, direct, nil, []admissionv1.MutatingWebhook{mutating})
	}
	return register(ctx, direct, []admissionv1.ValidatingWebhook{validating}, nil)
}
