"""A network namespace whose only interface is `lo`, which also holds the addresses reserved for documentation."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

IPV4_PREFIX = "192.0.2."
IPV6_PREFIX = "2001:db8::"
HOSTS = range(1, 33)

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _SIOCSIFADDR = 0x8914, 0x8916
_IFF_UP = 1


@contextmanager
def private_network() -> Iterator[bool]:
    """Moves this thread in, and with it the threads and processes that it starts. False if that is not allowed."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net", "rb") as outer:
        # Joining the namespace that we are in proves that we may come back.
        if libc.setns(outer.fileno(), _CLONE_NEWNET) != 0 or libc.unshare(_CLONE_NEWNET) != 0:
            yield False
            return
        try:
            _set_up_loopback()
            yield True
        finally:
            if libc.setns(outer.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), f"cannot leave the namespace: {os.strerror(ctypes.get_errno())}")


def _set_up_loopback() -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        # On `lo`, one address makes its whole /24 local.
        first = socket.inet_aton(f"{IPV4_PREFIX}1")
        fcntl.ioctl(control, _SIOCSIFADDR, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, first))
    if not os.path.exists("/proc/net/if_inet6"):
        return
    with socket.socket(socket.AF_INET6) as control:
        for host in HOSTS:
            address = socket.inet_pton(socket.AF_INET6, f"{IPV6_PREFIX}{host}")
            fcntl.ioctl(control, _SIOCSIFADDR, struct.pack("16sIi", address, 128, socket.if_nametoindex("lo")))
