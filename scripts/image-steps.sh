#!/usr/bin/env bash
# Does what the Dockerfile does, without Docker: its build line on a copy of the sources, and then its
# command and health check, as its user and in a root folder that holds nothing but the result.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/lib.sh
unset "${!MILLRACE_@}"
require_free 8080 1883

instruction() { sed -n "s/^$1 //p" Dockerfile; }
words() { grep -o '\[.*\]' | jq -r '.[]'; }

work=$(mktemp -d)
server=
trap '[[ -z $server ]] || { kill $server && wait $server; }; rm -rf "$work"' EXIT
git ls-files -z | xargs -0 cp --parents -t "$work"
(cd "$work" && bash -ec "$(instruction RUN | tail -n 1)")
if ldd "$work/image/millrace" >/dev/null 2>&1; then say "the binary is not static" && exit 1; fi
if ((EUID != 0)); then say "built; running it as the image's user needs root" && exit; fi

read -ra variables < <(instruction ENV)
mapfile -t command < <(instruction ENTRYPOINT | words && instruction CMD | words)
mapfile -t health < <(instruction HEALTHCHECK | words)
chown "$(instruction USER)" "$work/image/data"
mkdir -m 1777 "$work/image/tmp"
# The image listens on every address; this run keeps to loopback.
inside=(env -i "${variables[@]/=:/=127.0.0.1:}" "$(command -v chroot)" --userspec "$(instruction USER)" "$work/image")

if "${inside[@]}" "${health[@]}" 2>/dev/null; then say "the health check passes with no server" && exit 1; fi
"${inside[@]}" "${command[@]}" >"$work/log" 2>&1 &
server=$!
await $server "${inside[@]}" "${health[@]}"
say "the image's command runs, and its health check passes"
