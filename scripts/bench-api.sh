#!/usr/bin/env bash
# Measures queries, idle connections, RPC and gateway batches, and prints each figure against its target as Markdown.
# Each part gets a new server on the embedded stores, on loopback. A wrong answer fails the script; a missed target does not.
#
#   scripts/bench-api.sh [queries] [connections] [rpc] [batches]    all four if none is named
#
#   DEVICES=100000 POINTS=100000000 LONG_SERIES=1000000 CALLS=300   queries; CALLS of each kind
#   CONNECTIONS=15000 IDLE=10s                                      connections
#   RPC_CALLS=2000                                                  rpc
#   REPORTS=1000000 BATCH=100                                       batches; BATCH devices in a message
#   FLEET=1000      devices that report in rpc and batches
#   RATE=10000      reports a second during queries and rpc
#   LIMIT=30m       time after which a part is given up
#   PORT=28180      the first of two consecutive ports
#   MILLRACE        a binary to measure, in place of a new build
#   TMPDIR          holds the data, so it should be on the disk that is to be measured
set -euo pipefail
millrace=${MILLRACE:+$(realpath "$MILLRACE")}
cd "$(dirname "$0")/.."
source scripts/lib.sh

port=${PORT:-28180} connections=${CONNECTIONS:-15000} fleet=${FLEET:-1000} rate=${RATE:-10000}
http=127.0.0.1:$port mqtt=127.0.0.1:$((port + 1))
declare -A sizes=(
	[queries]="--devices ${DEVICES:-100000} --points ${POINTS:-100000000} --long-series ${LONG_SERIES:-1000000} --calls ${CALLS:-300} --rate $rate"
	[connections]="--devices $connections --idle ${IDLE:-10s}"
	[rpc]="--devices $fleet --calls ${RPC_CALLS:-2000} --rate $rate"
	[batches]="--devices $fleet --reports ${REPORTS:-1000000} --batch ${BATCH:-100}"
)
(($#)) || set -- queries connections rpc batches
work=$(mktemp -d)
server=
unset "${!MILLRACE_@}" # the server is to run on its defaults

stop_server() {
	if [[ $server ]]; then
		kill "$server" 2>/dev/null || true
		wait "$server" || true
	fi
	server=
	rm -rf "$work/data"
}

# finish prints the figures so far, even if a later part has failed.
finish() {
	local status=$?
	if ((status != 0)) && [[ $server ]]; then tail -n 15 "$work/log" | grep -v password >&2 || true; fi
	stop_server
	if [[ -s $work/tables ]]; then
		echo "On $(nproc) cores that the server shares with the load generator."
		echo
		awk 'NR <= 2 || !/^\|( Figure |-)/' "$work/tables"
	fi
	rm -rf "$work"
}
trap finish EXIT
trap 'exit 130' INT TERM

# require_files: Go raises its limit on open files to the hard one, and Millrace keeps a quarter of that for its stores.
require_files() {
	local limit needed=$((4 * ((connections + 2) / 3)))
	limit=$(ulimit -Hn)
	if [[ $limit != unlimited ]] && ((limit < needed)); then
		say "$connections connections need a limit of $needed open files, and ulimit -Hn is $limit: raise it, or lower CONNECTIONS" && exit 1
	fi
}

measure() {
	local flags
	read -ra flags <<<"${sizes[$1]}"
	say "$1 ${flags[*]}"
	"$millrace" serve --data "$work/data" --http "$http" --mqtt "$mqtt" >"$work/log" 2>&1 &
	server=$!
	await "$server" "$millrace" ready --http "$http"
	timeout --foreground "${LIMIT:-30m}" "$millrace" bench "$1" --server "http://$http" --data "$work/data" --mqtt "$mqtt" "${flags[@]}" >>"$work/tables"
	stop_server
}

for part; do
	if [[ ! ${sizes[$part]:-} ]]; then say "there is no part $part: name queries, connections, rpc or batches" && exit 1; fi
	if [[ $part == connections ]]; then require_files; fi
done
require_free "$port" $((port + 1))
if [[ ! $millrace ]]; then
	millrace=$work/millrace
	CGO_ENABLED=0 go build -o "$millrace" ./cmd/millrace
fi
for part; do measure "$part"; done
