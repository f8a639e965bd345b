#!/usr/bin/env bash
# Resolve pyproject.toml into the images' lock files. Needs uv. Add --upgrade to move to the newest versions.
set -euo pipefail
cd "$(dirname "$0")/.."

lock() {
    echo setuptools | uv pip compile --quiet pyproject.toml - --extra formats "${@:2}" \
        --python-version 3.12 --python-platform x86_64-manylinux_2_36 --only-binary :all: --prerelease disallow \
        --generate-hashes --no-annotate --no-header --output-file "docker/$1.lock"
}

lock cpu "$@"
lock cuda --extra cuda13 "$@"
