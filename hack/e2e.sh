#!/bin/bash
# Runs the end-to-end tests with these flags for go test. A failed run ends with the failed tests' names.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
logs=bin/logs
rm -rf "$logs"
mkdir -p "$logs"

# The pools of API servers bound how many tests run at once.
if go test -C test ./e2e -count=1 -parallel=512 "$@" 2>&1 | tee "$logs/tests.log"; then
	exit 0
fi
echo
echo "Failed, with the logs in $logs:"
grep -a -E -e '^ *--- FAIL' -e '^(panic|sandbox):' "$logs/tests.log"
exit 1
