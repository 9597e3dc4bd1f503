"""Runs thingsboard-gateway, kept from installing anything and from reaching beyond loopback."""

import os
import sys

HOST = "127.0.0.1"


def refuse_the_outside(event, arguments):
    match event, arguments:
        case ("socket.getaddrinfo", (host, *_)) | ("socket.connect", (_, (host, *_))) if host != HOST:
            wanted = host
        case "subprocess.Popen", (_, command, *_) if "pip" in command:
            wanted = command
        case _:
            return
    # The gateway would swallow an exception.
    print(f"the gateway reached for {wanted}", file=sys.stderr, flush=True)
    os._exit(1)


def main():
    sys.addaudithook(refuse_the_outside)
    from thingsboard_gateway import tb_gateway
    from thingsboard_gateway.tb_utility.tb_updater import TBUpdater

    # No setting turns this off.
    TBUpdater.check_for_new_version = lambda _: None
    tb_gateway.main()


if __name__ == "__main__":
    main()
