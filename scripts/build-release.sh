#!/usr/bin/env bash
# Builds the command as of a released commit, for the test that its lakes still open.
set -euo pipefail
target=$(realpath -m "$1") commit=$2

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
	echo "this checkout lacks commit $commit; run: git fetch --unshallow" >&2
	exit 1
fi
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$commit" | tar -x -C "$source"
go build -C "$source" -o "$target" ./cmd/lakeferry
