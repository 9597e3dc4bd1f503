#!/usr/bin/env bash
# Runs the commands of the README's walk-through as they are written, and checks what they print.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh
unset "${!MILLRACE_@}"
require_free 8080 1883

work=$(mktemp -d)
go build -o "$work/millrace" ./cmd/millrace
# A person pauses between two blocks.
awk '/^## /{ inside = /Try it/ } inside && /^```sh/{ code = 1; next } code && /^```/{ code = 0; print "sleep 0.5" } code' README.md >"$work/steps"
cd "$work"
./millrace serve --demo >server.log 2>&1 &
server=$!
trap 'kill $server; wait $server; rm -rf "$work"' EXIT
await $server curl -fsS http://127.0.0.1:8080/readyz

bash -euo pipefail steps | tee output
for expected in '"value":"41.5"' '"status": "ACTIVE_UNACK"' 'PROCESS_ALARM|SKIPPED|'; do
	grep -qF "$expected" output || { say "the walk-through did not print $expected" && exit 1; }
done
