#!/usr/bin/env bash
# Runs Millrace and a peer (Mosquitto, Telegraf and InfluxDB) in turn under the same loads,
# from publish until stored, and prints the medians as Markdown. For Linux; needs Go, curl and jq.
# Everything listens on loopback, and each run starts on empty data.
#
#   ROUNDS=3        runs of each load on each side
#   REPORTS=1000000 reports in a run; a quarter of that with one in flight
#   PACED=20s       length of the run at 10,000 reports a second
#   PORT=28080      the first of three consecutive ports
#   TMPDIR          holds the data, so it should be on the disk that is to be measured
set -euo pipefail

rounds=${ROUNDS:-3} reports=${REPORTS:-1000000} paced=${PACED:-20s} port=${PORT:-28080}
http=127.0.0.1:$port mqtt_port=$((port + 1)) influx_rpc=127.0.0.1:$((port + 2))
mqtt=127.0.0.1:$mqtt_port
root=$(cd "$(dirname "$0")/.." && pwd)
configs=$root/scripts/bench-peer
work=$(mktemp -d)
data=$work/data
pids=()
PATH=$PATH:/usr/sbin:$(go env GOPATH)/bin
unset "${!MILLRACE_@}" # the server is to run on its defaults

say() { echo "== $*" >&2; }
has() { command -v "$1" >/dev/null; }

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
	local tool sudo=()
	for tool in curl jq; do has $tool || { say "install $tool first" && exit 1; }; done
	if ! has mosquitto; then
		say "installing Mosquitto"
		((EUID == 0)) || sudo=(sudo)
		"${sudo[@]}" apt-get update >&2
		"${sudo[@]}" apt-get install -y mosquitto >&2
	fi
	export CGO_ENABLED=0
	has influxd || go install github.com/influxdata/influxdb/cmd/influxd@v1.8.10
	has telegraf || go install -tags custom,inputs.mqtt_consumer,outputs.influxdb_v2,parsers.json \
		github.com/influxdata/telegraf/cmd/telegraf@v1.37.2
	go build -C "$root" -o "$work/millrace" ./cmd/millrace
}

# A server that already holds one of the ports would be sent the load.
check_ports() {
	local p
	for p in $port $((port + 1)) $((port + 2)); do
		if listening "$p"; then say "port $p is in use: set PORT" && exit 1; fi
	done
}

listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# launch NAME COMMAND...
launch() {
	mkdir -p "$data"
	"${@:2}" >"$data/$1.log" 2>&1 &
	pids+=($!)
}

# await COMMAND... retries it while the process launched last is alive.
await() {
	local deadline=$((SECONDS + 30))
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "${pids[-1]}"; then say "gave up on: $*" && exit 1; fi
		sleep 0.1
	done
}

start_millrace() {
	launch millrace "$work/millrace" serve --data "$data/millrace" --http "$http" --mqtt "$mqtt"
	await curl -fsS --noproxy '*' "http://$http/readyz"
	target=(--server "http://$http" --data "$data/millrace")
}

start_peer() {
	launch influxd env INFLUXDB_BIND_ADDRESS="$influx_rpc" INFLUXDB_HTTP_BIND_ADDRESS="$http" \
		INFLUXDB_META_DIR="$data/meta" INFLUXDB_DATA_DIR="$data/tsm" INFLUXDB_DATA_WAL_DIR="$data/wal" \
		influxd run -config "$configs/influxdb.conf"
	await curl -fsS --noproxy '*' "http://$http/query" --data-urlencode 'q=CREATE DATABASE telegraf'
	{ echo "listener $mqtt_port 127.0.0.1" && cat "$configs/mosquitto.conf"; } >"$data/mosquitto.conf"
	launch mosquitto mosquitto -c "$data/mosquitto.conf"
	await listening "$mqtt_port"
	launch telegraf env BENCH_MQTT="$mqtt" BENCH_HTTP="$http" telegraf --config "$configs/telegraf.conf"
	await grep -q client/device/ambient "$data/mosquitto.log" # Telegraf has subscribed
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
check_ports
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
