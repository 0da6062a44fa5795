"""One nginx worker, tuned to forward chat requests as cheaply as it can."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.ports import HOST, is_listening
from harness.processes import Process, ProcessError, process

# Without these, glibc hands each large body's memory back to the kernel, and nginx looks several times slower.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": "8388608", "MALLOC_TRIM_THRESHOLD_": "1073741824"}

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off;
  client_max_body_size 64m;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  {temporary_paths}
  upstream engines {{
    {balancing}
    {servers}
    keepalive 256;
    keepalive_requests 1000000;
  }}
  server {{
    listen {host}:{port}{protocol};
    location / {{
      proxy_pass http://engines;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
      {directives}
    }}
  }}
}}
"""


@contextmanager
def nginx(
    port: int,
    backend_ports: Sequence[int],
    *,
    balancing: str = "",
    directives: str = "",
    fail_timeout_s: int = 1,
    max_fails: int = 1,
    http2: bool = False,
) -> Iterator[Process]:
    program = shutil.which("nginx", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if program is None:
        raise ProcessError("nginx is missing: ./run bench overhead installs it")
    config = _CONFIG.format(
        host=HOST,
        port=port,
        protocol=" http2" if http2 else "",
        directives=directives,
        balancing=f"{balancing};" if balancing else "",
        servers=" ".join(
            f"server {HOST}:{backend} max_fails={max_fails} fail_timeout={fail_timeout_s}s;"
            for backend in backend_ports
        ),
        temporary_paths=" ".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        ),
    )
    with tempfile.TemporaryDirectory(prefix="warmroute-nginx-") as folder:
        Path(folder, "nginx.conf").write_text(config)
        with process([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], _MALLOC) as running:
            running.wait_for(lambda: is_listening(port), "nginx listened")
            yield running
