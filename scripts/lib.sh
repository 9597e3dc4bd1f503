# shellcheck shell=bash
# What the other scripts share. Source it.

tools=${MILLRACE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/millrace-tools}
clients=$tools/python
PATH=$tools/bin:$PATH:/usr/sbin

say() { echo "== $*" >&2; }
has() { command -v "$1" >/dev/null; }
listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# need_packages COMMAND:PACKAGE... installs the Debian package of each command that is missing.
need_packages() {
	local pair missing=() sudo=()
	for pair; do has "${pair%%:*}" || missing+=("${pair#*:}"); done
	((${#missing[@]})) || return 0
	((EUID == 0)) || sudo=(sudo)
	say "installing ${missing[*]}"
	"${sudo[@]}" apt-get update -qq >&2
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# need_go_tool PACKAGE VERSION [BUILD_FLAG...] installs that version, unless it is there.
need_go_tool() {
	if [[ $(go version -m "$tools/bin/${1##*/}" 2>/dev/null | awk '$1 == "mod" { print $3 }') != "$2" ]]; then
		say "building ${1##*/} $2"
		CGO_ENABLED=0 GOBIN=$tools/bin go install "${@:3}" "$1@$2"
	fi
}

# need_python_clients installs e2e/requirements.txt in $clients, unless it is there.
need_python_clients() {
	cmp -s e2e/requirements.txt "$clients/requirements.txt" && return
	python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv:python3-venv
	say "installing ThingsBoard's Python clients"
	python3 -m venv "$clients"
	"$clients/bin/pip" install -q --disable-pip-version-check -r e2e/requirements.txt >&2
	cp e2e/requirements.txt "$clients"
}

# require_free PORT... keeps a script from talking to a server that is not its own.
require_free() {
	local port
	for port; do
		if listening "$port"; then say "port $port is in use" && exit 1; fi
	done
}

# await PID COMMAND... retries the command while the process lives, for a minute at most.
await() {
	local deadline=$((SECONDS + 60))
	until "${@:2}" >/dev/null 2>&1; do
		if ((SECONDS > deadline)) || ! kill -0 "$1"; then say "gave up on: ${*:2}" && exit 1; fi
		sleep 0.1
	done
}
