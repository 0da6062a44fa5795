"""Builds the CPU kernels that vLLM's wheel lacks, from its source package: those that a small Llama needs."""

import hashlib
import io
import os
import re
import subprocess
import tarfile
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

from harness.processes import ProcessError

SOURCE_SHA256 = "d2c957d5eee3d0985012151315ddc62cbe0cd368fc96a5fc3510438d9dddf2ad"

# Files of one group are compiled together, since PyTorch's headers take most of the time.
_GROUPS = (
    "cpu_attn",
    "utils spec_decode_utils cpu_isa activation layernorm pos_encoding sampling_kernels",
    "torch_bindings",
)
_FLAGS = (
    "-std=gnu++20 -O2 -w -fPIC -fopenmp -mavx2 -mfma -mf16c -Icsrc -Icsrc/cpu "
    "-DVLLM_CPU_EXTENSION -DVLLM_NUMA_DISABLED -DTORCH_EXTENSION_NAME=_C -DPy_LIMITED_API=3"
)
_LEFT_OUT = (
    '#include <stdexcept>\nextern "C" void left_out() { throw std::runtime_error("this kernel was not built"); }\n'
)


def fetch_source(env: Path, version: str, scratch: Path) -> Path:
    """`pip download` would run the package's build, which wants a GPU's tools."""
    ask_pip = "from pip._internal.models.index import PyPI; print(PyPI.simple_url)"
    index = os.environ.get("PIP_INDEX_URL") or subprocess.check_output([env / "bin/python", "-c", ask_pip], text=True)
    page, name = f"{index.strip().rstrip('/')}/vllm/", f"vllm-{version}"
    link = re.search(rf'href="([^"#]*{re.escape(name)}\.tar\.gz)', _get(page).decode())
    archive = _get(urljoin(page, link[1])) if link else b""
    if hashlib.sha256(archive).hexdigest() != SOURCE_SHA256:
        raise ProcessError(f"{page} has no {name}.tar.gz with the SHA-256 {SOURCE_SHA256}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(scratch, [member for member in tar if member.name.startswith(f"{name}/csrc/")])
    return scratch / name


def build_kernels(source: Path, env: Path, scratch: Path) -> Path:
    """Every other kernel throws when called."""

    def compiler(*arguments: str) -> None:
        subprocess.run([scratch / "tools/bin/x86_64-conda-linux-gnu-g++", *arguments], cwd=source, check=True)

    _dispatch_only_heads_of_64(source / "csrc/cpu/generate_cpu_attn_dispatch.py", env)
    roots = [env / "include", env / "lib/python3.12/site-packages/torch/include"]
    includes = [f"-I{root / below}" for root in roots for below in (".", "torch/csrc/api/include", "python3.12")]
    units = ["".join(f'#include "cpu/{name}.cpp"\n' for name in group.split()) for group in _GROUPS] + [_LEFT_OUT]
    for number, text in enumerate(units):
        (source / f"{number}.cpp").write_text(text)
        compiler(*_FLAGS.split(), *includes, "-c", f"{number}.cpp")

    library = source / "_C_AVX2.abi3.so"
    link = ["-shared", "-fopenmp", "-o", str(library), *(f"{number}.o" for number in range(len(units)))]
    link += [f"-L{env}/lib", f"-Wl,-rpath,{env}/lib", "-ltorch", "-ltorch_cpu", "-lc10"]
    compiler(*link)
    report = subprocess.run(["ldd", "-r", library], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    compiler(*link, *(f"-Wl,--defsym,{name}=left_out" for name in set(re.findall(r"symbol: (_Z\w+)", report))))
    return library


def _dispatch_only_heads_of_64(generator: Path, env: Path) -> None:
    text = re.sub(r"(?m)^HEAD_DIMS_32 = .*", "HEAD_DIMS_32 = [64]", generator.read_text())
    generator.write_text(re.sub(r"(?m)^HEAD_DIMS_16 = .*", "HEAD_DIMS_16 = []", text))
    subprocess.run([env / "bin/python", generator], cwd=generator.parent, stdout=subprocess.DEVNULL, check=True)


def _get(url: str) -> bytes:
    with urlopen(url, timeout=180) as reply:
        return bytes(reply.read())
