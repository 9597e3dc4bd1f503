#!/usr/bin/env bash
# Drives the real binary with ThingsBoard's own Python clients. Arguments go to pytest.
# The stores are embedded, unless MILLRACE_POSTGRES and its kin name empty servers.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

need_packages mosquitto:mosquitto
need_python_clients
if [[ -z ${MILLRACE_BINARY:-} ]]; then
	built=$(mktemp -d)
	trap 'rm -rf "$built"' EXIT
	CGO_ENABLED=0 go build -o "$built" ./cmd/millrace
	export MILLRACE_BINARY=$built/millrace
fi
cd e2e
PYTHONDONTWRITEBYTECODE=1 "$clients/bin/python" -m pytest "$@"
