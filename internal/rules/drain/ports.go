package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func (r *run) portsFree(pod *shape) rule {
	wanted := pod.hostPorts
	clashes := func(other *corev1.Pod) bool {
		return slices.ContainsFunc(r.shape(other).hostPorts, func(a corev1.ContainerPort) bool {
			return slices.ContainsFunc(wanted, func(b corev1.ContainerPort) bool {
				sameAddress := a.HostIP == b.HostIP || anyAddress(a.HostIP) || anyAddress(b.HostIP)
				return a.HostPort == b.HostPort && a.Protocol == b.Protocol && sameAddress
			})
		})
	}
	return func(n *node) string {
		return refuseIf(len(wanted) > 0 && slices.ContainsFunc(r.podsOn(n), clashes), "with its host port taken")
	}
}

func anyAddress(ip string) bool { return ip == "" || ip == "0.0.0.0" }

func hostPorts(pod *corev1.Pod) []corev1.ContainerPort {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	return append(hostPortsOf(sidecars), hostPortsOf(pod.Spec.Containers)...)
}

func hostPortsOf(containers []corev1.Container) (ports []corev1.ContainerPort) {
	for _, container := range containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
