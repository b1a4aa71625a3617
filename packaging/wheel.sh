#!/usr/bin/env bash
# Makes a wheel of the files in BUILD. auditwheel gives it the oldest manylinux tag that its symbols allow.
# usage: wheel.sh BUILD FOLDER
set -euo pipefail
build=$(realpath "$1") folder=$(realpath -m "$2")
cd "$(dirname "$0")/.."
tools=$build/wheel-tools
plain=$(mktemp -d)
trap 'rm -rf "$plain"' EXIT

if [[ ! -x $tools/bin/auditwheel ]]; then
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check --no-compile 'hatchling>=1.27' auditwheel patchelf
fi
PATH=$tools/bin:$PATH
SINTER_BUILT=$build hatchling build --target wheel --directory "$plain" >/dev/null
auditwheel repair --wheel-dir "$folder" "$plain"/*.whl
