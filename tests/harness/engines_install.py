"""Installs vLLM and SGLang for a CPU with AVX2, from their makers' PyPI packages, on conda-forge's PyTorch.

The scheduler, cache, tokenizer, HTTP server, metrics and KV events are as released. `engines_pins/` has every version.
Later releases of vLLM need a PyTorch that conda-forge lacks.
"""

import functools
import hashlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import conda
from harness.cache import locked_cache_folder
from harness.engines_kernels import build_kernels, fetch_source
from harness.processes import ProcessError

PINS = Path(__file__).with_name("engines_pins")
SITE_PACKAGES = "lib/python3.12/site-packages"

# It has no CPU package. SGLang's torch_native back end imports it and calls nothing of it.
_ABSENT_SGL_KERNEL = """\
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*args, **kwargs):
        raise NotImplementedError("sgl_kernel." + name)

    return missing
"""

# NIXL's own protobuf crashes if PyTorch has loaded another first.
_LOAD_NIXL_FIRST = """\
import ctypes, glob, os, sysconfig
ctypes.CDLL(glob.glob(sysconfig.get_path("purelib") + "/nixl_cu12/_bindings.*.so")[0], os.RTLD_NOW | os.RTLD_LOCAL)
"""


def pins(name: str) -> list[str]:
    return [line for line in (PINS / f"{name}.txt").read_text().splitlines() if line and not line.startswith("#")]


def version(engine: str) -> str:
    """Of `vllm` or `sglang`."""
    return next(pin.partition("==")[2] for pin in pins(engine) if pin.startswith(f"{engine}=="))


@functools.cache
def installed() -> Path:
    """The folder that has vLLM's environment in `env`, and SGLang's in `sglang`."""
    wanted = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PINS.iterdir()))).hexdigest()
    with locked_cache_folder("vllm-and-sglang") as folder:
        root, finished = folder / "root", folder / "installed"
        if not (finished.exists() and finished.read_text() == wanted):
            finished.unlink(missing_ok=True)
            _install(root)
            finished.write_text(wanted)
    return root.resolve()


def _install(root: Path) -> None:
    if " avx2" not in Path("/proc/cpuinfo").read_text():
        raise ProcessError("vLLM and SGLang are installed for x86-64 CPUs with AVX2, which this one lacks")
    print(f"==> installing vLLM {version('vllm')} and SGLang {version('sglang')} into {root} (6 GB)", file=sys.stderr)
    shutil.rmtree(root, ignore_errors=True)
    env, scratch = root / "env", root / "scratch"
    conda.create(env, pins("pytorch"))
    conda.create(scratch / "tools", pins("tools"))
    with ThreadPoolExecutor(1) as builder:
        kernels = builder.submit(lambda: build_kernels(fetch_source(env, version("vllm"), scratch), env, scratch))
        _install_pins(scratch, env, "vllm")
        _run(env / "bin/python", "-m", "venv", "--without-pip", "--system-site-packages", root / "sglang")
        _install_pins(scratch, root / "sglang", "sglang")
        shutil.copy(kernels.result(), env / SITE_PACKAGES / "vllm")
    _mend_vllm(env / SITE_PACKAGES / "vllm")
    (root / "nixl_first").mkdir()
    (root / "nixl_first/sitecustomize.py").write_text(_LOAD_NIXL_FIRST)
    stand_in = root / "sglang" / SITE_PACKAGES / "sgl_kernel"
    stand_in.mkdir()
    for module in ("__init__.py", "kvcacheio.py"):
        (stand_in / module).write_text(_ABSENT_SGL_KERNEL)
    shutil.rmtree(scratch)


def _install_pins(scratch: Path, env: Path, name: str) -> None:
    """Without dependencies, since the declared ones are those of a GPU."""
    options = ["--quiet", "--native-tls", "--no-deps", "--python", str(env / "bin/python")]
    _run(scratch / "tools/bin/uv", "pip", "install", *options, "--requirement", PINS / f"{name}.txt")


def _mend_vllm(package: Path) -> None:
    # On a CPU with AVX-512 it would look for kernels that were not built.
    _replace(package / "platforms/cpu.py", "if torch.cpu._is_avx512_supported():", "if False:")
    # What stands in for Triton on a CPU has a stale signature, and the first request would end the engine.
    fallback = package / "utils/cpu_triton_utils.py"
    _replace(fallback, "    block_size: int,\n    slot_mapping:", "    slot_mapping:")
    _replace(fallback, "    BLOCKS_PER_KV_BLOCK: int = 1,\n", "")
    _replace(fallback, "    if BLOCKS_PER_KV_BLOCK != 1:\n", "    block_size = KV_CACHE_BLOCK_SIZE\n")
    _replace(fallback, "        assert block_size * BLOCKS_PER_KV_BLOCK == KV_CACHE_BLOCK_SIZE\n", "")


def _replace(path: Path, old: str, new: str) -> None:
    text = path.read_text()
    if old not in text:
        raise ProcessError(f"{path} no longer has {old!r}: see whether it still needs mending")
    path.unlink()  # it may be a hard link into uv's cache
    path.write_text(text.replace(old, new))


def _run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=2).returncode != 0:
        raise ProcessError(f"`{' '.join(map(str, command))}` failed; its message is above")
