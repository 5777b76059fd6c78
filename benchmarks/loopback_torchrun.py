"""`torchrun` on 127.0.0.1 alone, and with a time limit, for tests and benchmarks.

By itself, `torchrun` listens on every interface. But it reuses a server that its process already has, so
this starts one on the loopback interface first.
"""

import os
import signal
import socket
import sys

HOST = "127.0.0.1"
MAX_SECONDS = 600


def main() -> None:
    # PyTorch looks up the names of its addresses for its logs. With this, glibc asks no name server.
    os.environ["RES_OPTIONS"] = "attempts:0"
    from torch.distributed import TCPStore, run

    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    # The alarm becomes a SIGTERM, on which `torchrun` ends its workers before itself.
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGTERM))
    signal.alarm(MAX_SECONDS)
    listener = socket.create_server((HOST, 0))
    port = listener.getsockname()[1]
    server = TCPStore(
        HOST,
        port,
        is_master=True,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
    )
    run.main(["--master-addr", HOST, "--master-port", str(server.port), "--local-addr", HOST, *sys.argv[1:]])


if __name__ == "__main__":
    main()
