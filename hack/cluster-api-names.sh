#!/bin/bash
# Checks that every release of Cluster API since v1.6, in its first and its latest version, spells the names that the plugin reads.
# Usage: hack/cluster-api-names.sh CLONE_OF_CLUSTER_API
set -euo pipefail
clone=${1:?name a clone of Cluster API, with its tags}
names=$(dirname "$0")/../pkg/cluster/testdata/cluster-api-names.txt
failed=0
for ((minor = 6; ; minor++)); do
	tags=$(git -C "$clone" tag --sort=v:refname | grep -E "^v1\.$minor\.[0-9]+$" | sed -n '1p;$p' | uniq) || break
	for tag in $tags; do
		literals=$(git -C "$clone" grep -h -o -E '"[A-Za-z0-9./-]+"' "$tag" -- '*.go' ':!*_test.go' ':!test/' | sort -u)
		while read -r first value _; do
			if [[ $first == v1.* ]] && ((${first#v1.} <= minor)) && ! grep -qxF "\"$value\"" <<<"$literals"; then
				echo "$tag lacks $value"
				failed=1
			fi
		done <"$names"
		echo "Checked $tag"
	done
done
exit $failed
