#!/usr/bin/env bash
# Runs Millrace and a peer (Mosquitto, Telegraf and InfluxDB) in turn under the same loads,
# from publish until stored, and prints the medians as Markdown. For Debian or Ubuntu, with Go.
# Everything listens on loopback, and each run starts on empty data.
#
#   ROUNDS=3        runs of each load on each side
#   REPORTS=2000000 reports in a run; a quarter of that with one in flight
#   PACED=20s       length of the run at 10,000 reports a second
#   PORT=28080      the first of three consecutive ports
#   TMPDIR          holds the data, so it should be on the disk that is to be measured
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

rounds=${ROUNDS:-3} reports=${REPORTS:-2000000} paced=${PACED:-20s} port=${PORT:-28080}
http=127.0.0.1:$port mqtt_port=$((port + 1)) influx_rpc=127.0.0.1:$((port + 2))
mqtt=127.0.0.1:$mqtt_port
configs=scripts/bench-peer
work=$(mktemp -d)
data=$work/data
pids=()
unset "${!MILLRACE_@}" # the server is to run on its defaults

stop_all() {
	local i
	for ((i = ${#pids[@]} - 1; i >= 0; i--)); do
		kill "${pids[i]}" 2>/dev/null || true
		wait "${pids[i]}" || true
	done
	pids=()
	rm -rf "$data"
}

finish() {
	local status=$?
	if ((status != 0)) && [[ -d $data ]]; then tail -n 15 "$data"/*.log >&2 || true; fi
	stop_all
	rm -rf "$work"
}
trap finish EXIT
trap 'exit 130' INT TERM

install_tools() {
	need_packages curl:curl jq:jq mosquitto:mosquitto
	need_go_tool github.com/influxdata/influxdb/cmd/influxd v1.8.10
	need_go_tool github.com/influxdata/telegraf/cmd/telegraf v1.37.2 -tags custom,inputs.mqtt_consumer,outputs.influxdb_v2,parsers.json
	CGO_ENABLED=0 go build -o "$work/millrace" ./cmd/millrace
}

# launch NAME COMMAND...
launch() {
	mkdir -p "$data"
	"${@:2}" >"$data/$1.log" 2>&1 &
	pids+=($!)
}

start_millrace() {
	launch millrace "$work/millrace" serve --data "$data/millrace" --http "$http" --mqtt "$mqtt"
	await $! curl -fsS --noproxy '*' "http://$http/readyz"
	target=(--server "http://$http" --data "$data/millrace")
}

start_peer() {
	launch influxd env INFLUXDB_BIND_ADDRESS="$influx_rpc" INFLUXDB_HTTP_BIND_ADDRESS="$http" \
		INFLUXDB_META_DIR="$data/meta" INFLUXDB_DATA_DIR="$data/tsm" INFLUXDB_DATA_WAL_DIR="$data/wal" \
		influxd run -config "$configs/influxdb.conf"
	await $! curl -fsS --noproxy '*' "http://$http/query" --data-urlencode 'q=CREATE DATABASE telegraf'
	{ echo "listener $mqtt_port 127.0.0.1" && cat "$configs/mosquitto.conf"; } >"$data/mosquitto.conf"
	launch mosquitto mosquitto -c "$data/mosquitto.conf"
	await $! listening "$mqtt_port"
	launch telegraf env BENCH_MQTT="$mqtt" BENCH_HTTP="$http" telegraf --config "$configs/telegraf.conf"
	await $! grep -q client/device/ambient "$data/mosquitto.log" # Telegraf has subscribed
	target=(--plain --influx "http://$http" --pid "$(IFS=, && echo "${pids[*]}")")
}

# measure SIDE LOAD BENCH_FLAGS... appends a line to the results.
measure() {
	say "round $round of $rounds: $1, $2"
	"start_$1"
	"$work/millrace" bench --json --mqtt "$mqtt" "${target[@]}" "${@:3}" |
		jq -c --arg side "$1" --arg load "$2" '{$side, $load} + .' | tee -a "$work/results" >&2
	stop_all
}

compare() {
	measure millrace "$@"
	measure peer "$@"
}

measure_idle() {
	start_millrace
	sleep 5
	awk '/^VmRSS/ { printf "{\"side\":\"millrace\",\"load\":\"idle\",\"peakMemoryMB\":%f}\n", $2 * 1024 / 1e6 }' \
		"/proc/${pids[0]}/status" >>"$work/results"
	stop_all
}

ulimit -Sn 4096 # Mosquitto needs a descriptor for each of 1,000 devices
require_free "$port" $((port + 1)) $((port + 2))
install_tools
for ((round = 1; round <= rounds; round++)); do
	compare "16 in flight" --reports "$reports"
	compare "1 in flight" --reports $((reports / 4)) --in-flight 1
	compare "one gateway connection" --reports "$reports" --gateway
	measure millrace paced --rate 10000 --duration "$paced"
	measure_idle
done

echo "Medians of $rounds rounds with 1,000 devices, on $(nproc) cores that the servers share with the load generator."
echo
jq -rs -f "$configs/table.jq" "$work/results"
