#!/usr/bin/env bash
# Runs Millrace, on its embedded stores and on all four servers, and a peer (Mosquitto, Telegraf and InfluxDB)
# in turn under the same loads, from publish until stored, and prints the medians as Markdown. Needs what servers.sh needs.
# Everything listens on loopback, and each run starts on empty data.
#
#   ROUNDS=3        runs of each load on each side
#   REPORTS=1000000 reports in a run; half of that with one in flight
#   PACED=10s       length of the run at 10,000 reports a second
#   PORT=28080      the first of seven consecutive ports
#   TMPDIR          holds the data, so it should be on the disk that is to be measured
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh

rounds=${ROUNDS:-3} reports=${REPORTS:-1000000} paced=${PACED:-10s} port=${PORT:-28080}
http=127.0.0.1:$port mqtt_port=$((port + 1)) spare=127.0.0.1:$((port + 2))
mqtt=127.0.0.1:$mqtt_port
configs=scripts/bench-peer
work=$(mktemp -d)
chmod go+x "$work" # for PostgreSQL's user
data=$work/data
pids=() variables=()
unset "${!MILLRACE_@}" # the server is to run on its defaults

stop_all() {
	local i
	for ((i = ${#pids[@]} - 1; i >= 0; i--)); do
		kill "${pids[i]}" 2>/dev/null || true
		wait "${pids[i]}" || true
	done
	pids=()
	scripts/servers.sh down "$data/servers"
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
	need_packages jq:jq
	scripts/servers.sh install
	need_go_tool github.com/influxdata/telegraf/cmd/telegraf v1.37.2 -tags custom,inputs.mqtt_consumer,outputs.influxdb_v2,parsers.json
	CGO_ENABLED=0 go build -o "$work/millrace" ./cmd/millrace
}

# launch NAME COMMAND...
launch() {
	mkdir -p "$data"
	"${@:2}" >"$data/$1.log" 2>&1 &
	pids+=($!)
}

# start_embedded [SERVE_FLAG...]
start_embedded() {
	launch millrace env "${variables[@]}" "$work/millrace" serve --data "$data/millrace" --http "$http" "${@:---mqtt=$mqtt}"
	await $! curl -fsS --noproxy '*' "http://$http/readyz"
	target=(--server "http://$http" --data "$data/millrace")
}

start_servers() {
	local exported
	exported=$(scripts/servers.sh up "$data/servers" $((port + 3)))
	read -ra variables <<<"${exported#export }"
	start_embedded "$@"
	variables=()
}

start_mosquitto() {
	mkdir -p "$data"
	{ echo "listener $mqtt_port 127.0.0.1" && cat "$configs/mosquitto.conf"; } >"$data/mosquitto.conf"
	launch mosquitto mosquitto -c "$data/mosquitto.conf"
	await $! listening "$mqtt_port"
}

await_subscriber() { await $! grep -q client/device/ambient "$data/mosquitto.log"; }

# Millrace on the servers, in Telegraf's place.
start_behind() {
	start_mosquitto
	sed "s/BENCH_MQTT/$mqtt/" "$configs/millrace.yaml" >"$data/millrace.yaml"
	start_servers --mqtt "$spare" --config "$data/millrace.yaml"
	await_subscriber
	target+=(--outside)
}

start_peer() {
	launch influxd env INFLUXDB_BIND_ADDRESS="$spare" INFLUXDB_HTTP_BIND_ADDRESS="$http" \
		INFLUXDB_META_DIR="$data/meta" INFLUXDB_DATA_DIR="$data/tsm" INFLUXDB_DATA_WAL_DIR="$data/wal" \
		influxd run -config "$configs/influxdb.conf"
	await $! curl -fsS --noproxy '*' "http://$http/query" --data-urlencode 'q=CREATE DATABASE telegraf'
	start_mosquitto
	launch telegraf env BENCH_MQTT="$mqtt" BENCH_HTTP="$http" telegraf --config "$configs/telegraf.conf"
	await_subscriber
	target=(--plain --influx "http://$http" --pid "$(IFS=, && echo "${pids[*]}")")
}

# measure SIDE LOAD BENCH_FLAGS... appends a line to the results.
measure() {
	say "round $round of $rounds: $1, $2"
	"start_$1"
	"$work/millrace" bench --json --mqtt "$mqtt" "${target[@]}" "${@:3}" >"$data/result"
	# The process launched last is Telegraf on the peer's side.
	jq -c --arg side "$1" --arg load "$2" --argjson seconds "$(cpu_seconds "${pids[-1]}")" \
		'{$side, $load, lastProcessMicrosPerReport: ($seconds * 1e6 / .reports)} + .' "$data/result" | tee -a "$work/results" >&2
	stop_all
}

cpu_seconds() { awk -v ticks="$(getconf CLK_TCK)" '{ print ($14 + $15) / ticks }' "/proc/$1/stat"; }

compare() {
	local side
	for side in embedded servers peer; do measure $side "$@"; done
}

measure_idle() {
	start_embedded
	sleep 5
	awk '/^VmRSS/ { printf "{\"side\":\"embedded\",\"load\":\"idle\",\"peakMemoryMB\":%f}\n", $2 * 1024 / 1e6 }' \
		"/proc/${pids[0]}/status" >>"$work/results"
	stop_all
}

ulimit -Sn 4096 # Mosquitto needs a descriptor for each of 1,000 devices
require_free "$port" $((port + 1)) $((port + 2))
install_tools
for ((round = 1; round <= rounds; round++)); do
	compare "16 in flight" --reports "$reports"
	compare "1 in flight" --reports $((reports / 2)) --in-flight 1
	compare "one gateway connection" --reports "$reports" --gateway
	measure behind "16 in flight" --reports "$reports"
	measure embedded paced --rate 10000 --duration "$paced"
	measure servers paced --rate 10000 --duration "$paced"
	measure_idle
done

echo "Medians of $rounds rounds with 1,000 devices, on $(nproc) cores that the servers share with the load generator."
echo
jq -rs -f "$configs/table.jq" "$work/results"
