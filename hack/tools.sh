#!/bin/sh
# Puts the named development tools in .tools/bin, unless they are on the PATH already.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/.tools/bin
PATH=$PATH:$bin${KUBEBUILDER_ASSETS:+:$KUBEBUILDER_ASSETS}
mkdir -p "$bin"

have() {
	for program; do command -v "$program" >/dev/null || return 1; done
}

# from_conda PREFIX 'PROGRAM...' PACKAGE...
from_conda() {
	prefix=$root/.tools/$1 programs=$2
	shift 2
	conda=$(command -v micromamba || command -v conda) || return 1
	echo "Installing $* from conda-forge" >&2
	"$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return 1
	for program in $programs; do ln -sf "$prefix/bin/$program" "$bin/$program"; done
}

from_go() {
	echo "Building $1" >&2
	GOBIN=$bin go install "$1"
}

build_kubernetes() {
	echo "Building etcd and Kubernetes from Go modules, which takes some minutes" >&2
	module=$root/test/programs/kubernetes
	version=$(go list -C "$module" -m -f '{{.Version}}' k8s.io/kubernetes)
	minor=${version#v1.}
	stamp="-X k8s.io/component-base/version"
	go build -C "$module" -o "$bin/" -ldflags "-s -w $stamp.gitVersion=$version $stamp.gitMajor=1 $stamp.gitMinor=${minor%.*}" tool
	mv "$bin/server" "$bin/etcd"
}

kubernetes() {
	programs="etcd kube-apiserver kube-controller-manager kube-scheduler kubectl"
	# shellcheck disable=SC2086 # a list of names
	have $programs || from_conda kubernetes "$programs" etcd kubernetes-server=1.34 kubernetes-client=1.34 || build_kubernetes
	have oc || from_conda oc oc openshift-cli ||
		echo "There is no oc, and no conda to get it with: kubectl takes its place." >&2
}

# Debian's Nova ships the harness of its own functional tests. It is unpacked, so it takes no root and starts no service.
nova() {
	prefix=$root/.tools/nova
	[ ! -e "$prefix/unpacked" ] || return 0
	have apt-get dpkg || { echo "Nova is taken from Debian 12's packages, and there is no apt-get." >&2 && exit 1; }
	wanted="nova placement oslotest testtools fixtures wsgi-intercept ddt requests-mock testresources testscenarios"
	echo "Unpacking Nova from Debian's packages" >&2
	mkdir -p "$prefix/lists/partial"
	apt="apt-get -qq -o Dir::State::lists=$prefix/lists -o Dir::Cache=$prefix/cache -o Debug::NoLocking=true"
	mkdir -p "$prefix/cache/archives/partial"
	$apt update
	# shellcheck disable=SC2046,SC2086 # lists of names
	$apt install --yes --download-only --no-install-recommends nova-common $(printf 'python3-%s ' $wanted)
	for package in "$prefix"/cache/archives/*.deb; do dpkg -x "$package" "$prefix"; done
	mkdir -p "$prefix/usr/lib/python3/dist-packages/etc/nova" # where the harness looks
	cp "$prefix/usr/share/nova-common/api-paste.ini" "$prefix/usr/lib/python3/dist-packages/etc/nova/"
	rm -r "$prefix/cache" "$prefix/lists"
	touch "$prefix/unpacked"
}

for tool; do
	case $tool in
	kubernetes) kubernetes ;;
	nova) nova ;;
	# conda-forge's 3.4 cannot serve consistent lists from the API server's cache, as today's clusters do.
	etcd-3.6) go build -C "$root/test/programs/kubernetes" -o "$root/.tools/$tool/etcd" go.etcd.io/etcd/server/v3 ;;
	krew) have kubectl-krew || have krew || from_go sigs.k8s.io/krew/cmd/krew@v0.4.3 ;;
	golangci-lint) have "$tool" || from_conda "$tool" "$tool" "$tool=2.12" || from_go github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0 ;;
	actionlint) have "$tool" || from_conda "$tool" "$tool" "$tool" || from_go github.com/rhysd/actionlint/cmd/actionlint@v1.7.7 ;;
	goreleaser) have "$tool" || from_conda "$tool" "$tool" "$tool" || from_go github.com/goreleaser/goreleaser/v2@v2.11.2 ;;
	# A moto on the PATH may lack its server extras, so it comes last.
	moto) have "$bin/moto_server" || from_conda moto moto_server moto flask flask-cors || have moto_server || {
		echo "moto_server is not on the PATH, and it takes micromamba or conda to install it." >&2
		exit 1
	} ;;
	*)
		echo "unknown tool: $tool" >&2
		exit 1
		;;
	esac
done
