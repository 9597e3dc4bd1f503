#!/usr/bin/env bash
# Real servers on loopback, for tests and benchmarks. For Debian or Ubuntu, with Go and micromamba.
#
#   servers.sh install            installs what is missing
#   servers.sh up DIR [PORT]      starts the four stores on PORT (28100) and the next three, and prints Millrace's variables
#   servers.sh down DIR           stops them
#   servers.sh run NAME DIR PORT  becomes postgres, influx, redis, mongo or mosquitto, with its data in DIR
#
# With CERTIFICATES set to a folder that has cert.pem and key.pem, run wants TLS and a password.
# The user is millrace and the password is in PASSWORD; for influx and mongo, the first client creates that user.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done
PATH=$PATH:$tools/mongo/bin
secure=${CERTIFICATES:-}

install() {
	need_packages initdb:postgresql redis-server:redis-server redis-sentinel:redis-sentinel mosquitto:mosquitto curl:curl
	need_go_tool github.com/influxdata/influxdb/cmd/influxd v1.8.10
	if ! has mongod; then
		has micromamba || { say "MongoDB comes from conda-forge: install micromamba, or put mongod on PATH" && exit 1; }
		micromamba create -y -q -p "$tools/mongo" -c conda-forge mongodb >&2
	fi
}

run_postgres() {
	local as=() login=(--auth trust) tls=()
	if [[ $secure ]]; then
		cp "$secure/cert.pem" "$secure/key.pem" . && chmod 600 key.pem
		echo "$PASSWORD" >password
		login=(--auth scram-sha-256 --pwfile password)
		tls=(-c ssl=on -c "ssl_cert_file=$PWD/cert.pem" -c "ssl_key_file=$PWD/key.pem")
	fi
	if ((EUID == 0)); then # PostgreSQL refuses to run as root
		chown -R nobody .
		as=(setpriv --reuid nobody --regid nogroup --clear-groups)
	fi
	[[ -d data ]] || "${as[@]}" initdb -D data -U millrace -E UTF8 --locale C.UTF-8 --no-sync "${login[@]}"
	exec "${as[@]}" postgres -D data -h 127.0.0.1 -p "$1" -k '' -c max_connections=300 "${tls[@]}"
}

run_influx() {
	export INFLUXDB_REPORTING_DISABLED=true INFLUXDB_BIND_ADDRESS=127.0.0.1:0 INFLUXDB_HTTP_BIND_ADDRESS=127.0.0.1:$1 \
		INFLUXDB_META_DIR=$PWD/meta INFLUXDB_DATA_DIR=$PWD/data INFLUXDB_DATA_WAL_DIR=$PWD/wal \
		INFLUXDB_HTTP_LOG_ENABLED=false INFLUXDB_DATA_QUERY_LOG_ENABLED=false INFLUXDB_MONITOR_STORE_ENABLED=false
	if [[ $secure ]]; then
		export INFLUXDB_HTTP_AUTH_ENABLED=true INFLUXDB_HTTP_HTTPS_ENABLED=true \
			INFLUXDB_HTTP_HTTPS_CERTIFICATE=$secure/cert.pem INFLUXDB_HTTP_HTTPS_PRIVATE_KEY=$secure/key.pem
	fi
	exec influxd run -config /dev/null
}

run_redis() {
	local listen=(--port "$1")
	if [[ $secure ]]; then
		listen=(--port 0 --tls-port "$1" --tls-cert-file "$secure/cert.pem" --tls-key-file "$secure/key.pem" --tls-auth-clients no
			--user default off --user millrace on ">$PASSWORD" '~*' '&*' +@all)
	fi
	if [[ ${2:-} == --sentinel ]]; then # then its configuration file, which must come first
		exec redis-server "$3" --sentinel --bind 127.0.0.1 "${listen[@]}"
	fi
	exec redis-server --bind 127.0.0.1 --save '' "${listen[@]}" "${@:2}"
}

run_mongo() {
	local tls=()
	if [[ $secure ]]; then
		cat "$secure/cert.pem" "$secure/key.pem" >both.pem
		tls=(--auth --tlsMode requireTLS --tlsCertificateKeyFile both.pem --tlsCAFile "$secure/cert.pem" --tlsAllowConnectionsWithoutCertificates)
	fi
	mkdir -p data
	exec mongod --dbpath data --bind_ip 127.0.0.1 --port "$1" --nounixsocket --quiet "${tls[@]}"
}

# Its queues have no limit, so that it loses nothing while a subscriber is away.
run_mosquitto() {
	printf '%s\n' "listener $1 127.0.0.1" "user $(id -un)" 'max_queued_messages 0' 'max_inflight_messages 20000' \
		'persistence true' "persistence_location $PWD/" >mosquitto.conf
	if [[ $secure ]]; then
		mosquitto_passwd -c -b passwords millrace "$PASSWORD"
		printf '%s\n' "password_file $PWD/passwords" "certfile $secure/cert.pem" "keyfile $secure/key.pem" >>mosquitto.conf
	else
		echo 'allow_anonymous true' >>mosquitto.conf
	fi
	exec mosquitto -c mosquitto.conf
}

run() {
	mkdir -p "$2" && cd "$2"
	"run_$1" "${@:3}"
}

up() {
	local dir=$1 first=${2:-28100} name
	local port=$first
	require_free "$first" $((first + 1)) $((first + 2)) $((first + 3))
	mkdir -p "$dir" && chmod go+x "$dir"
	for name in postgres influx redis mongo; do
		"$0" run $name "$dir/$name" "$port" </dev/null >"$dir/$name.log" 2>&1 &
		echo $! >>"$dir/pids"
		await $! listening "$port"
		port=$((port + 1))
	done
	await $! pg_isready -h 127.0.0.1 -p "$first"
	echo "export MILLRACE_POSTGRES=postgres://millrace@127.0.0.1:$first/postgres MILLRACE_INFLUX=http://127.0.0.1:$((first + 1))" \
		"MILLRACE_REDIS=redis://127.0.0.1:$((first + 2)) MILLRACE_MONGO=mongodb://127.0.0.1:$((first + 3))"
}

down() {
	local pid
	[[ -f $1/pids ]] || return 0
	while read -r pid; do
		kill "$pid" 2>/dev/null || continue
		timeout 30 tail --pid "$pid" -s 0.1 -f /dev/null || kill -KILL "$pid"
	done <"$1/pids"
	rm "$1/pids"
}

case ${1:-} in
install | up | down | run) "$@" ;;
*) sed -n '2,/^set /s/^# \?//p' "$0" && exit 2 ;;
esac
