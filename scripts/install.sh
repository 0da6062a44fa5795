# shellcheck shell=bash
# What each command of ./run needs, and how to get it. Sourced by ./run, in the repository's root.

say() { echo "==> $*" >&2; }

die() {
  echo "run: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian 12's default Boost is too old, so it has a second one under a versioned name.
boost_suffix() {
  if grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then echo 1.81-dev; else echo -dev; fi
}

is_installed() {
  have dpkg-query && [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Installs those of the arguments that are missing. Each is PACKAGE, or PACKAGE:PROGRAM where a program on PATH will do.
need_packages() {
  local wanted missing=()
  for wanted; do
    if [[ $wanted == *:* ]]; then
      have "${wanted#*:}" || missing+=("${wanted%:*}")
    else
      is_installed "$wanted" || missing+=("$wanted")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  if ! have apt-get; then
    say "this system has no apt; going on, but you need its equivalents of these Debian packages: ${missing[*]}"
    return 0
  fi
  ((EUID == 0)) || have sudo || die "sudo is missing. As root, run: apt-get update && apt-get install ${missing[*]}"
  say "installing with apt: ${missing[*]}"
  as_root apt-get update -qq || say "apt could not refresh every package list; trying with those it has"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove "${missing[@]}" \
    >/dev/null ||
    die "apt failed. If it would have to remove a package, decide that yourself: apt-get install ${missing[*]}"
}

# Arguments are further packages, so that one call to apt installs them all.
need_build_tools() {
  need_packages g++:g++ cmake:cmake ninja-build:ninja pkg-config:pkg-config ccache:ccache \
    "libboost$(boost_suffix)" "libboost-url$(boost_suffix)" \
    libxxhash-dev libzmq3-dev cppzmq-dev nlohmann-json3-dev libcli11-dev libyaml-cpp-dev libspdlog-dev libfmt-dev \
    zlib1g-dev libzstd-dev libnghttp2-dev prometheus-cpp-dev libssl-dev \
    libjs-chart.js libhiredis-dev libgrpc++-dev libprotobuf-dev protobuf-compiler:protoc "$@"
}

need_package_tools() { need_build_tools dpkg-dev:dpkg-shlibdeps patchelf:patchelf "$@"; }

need_clang() { need_build_tools clang-22:clang++-22 libclang-rt-22-dev; }

need_chromium() { need_packages chromium:chromium fonts-liberation; }

# Leaves the virtual environment first on PATH, and the shared test code importable.
need_python() {
  mkdir -p .cache
  # The real path, since worktrees may share one .cache through links.
  local venv
  venv=$(cd .cache && pwd -P)/venv
  # A virtual environment stops working when its checkout is moved, so the stamp holds the path too.
  local stamp
  stamp=$(echo "$venv"; cat requirements-dev.txt)
  if [[ ! -x $venv/bin/python || $(cat "$venv/stamp" 2>/dev/null) != "$stamp" ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "python3 must be Python 3.11 or later"
    say "installing the packages of requirements-dev.txt into .cache/venv"
    python3 -m venv --clear "$venv"
    local install=("$venv/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check)
    "${install[@]}" --requirement requirements-dev.txt
    # xds-protos ships an old copy of this package's files, and whichever is installed last wins.
    "${install[@]}" --force-reinstall --no-deps --constraint requirements-dev.txt opentelemetry-proto
    echo "$stamp" >"$venv/stamp"
  fi
  export PATH=$venv/bin:$PATH PYTHONPATH=$PWD/tests
}

need_test_tools() {
  need_build_tools libgtest-dev libgmock-dev openssl:openssl curl:curl nghttp2-client:h2load "$@"
  need_redis
  need_python
}

need_lint_tools() {
  need_test_tools git:git clang-tidy-22:clang-tidy-22 clang-format-22:clang-format-22 shellcheck:shellcheck
}

# Installing a server's package would start it on every address, now and at every boot. Unpacking it starts nothing.
# Arguments are the package, the folder, and the packages that it depends on.
unpack_package() {
  local package=$1 folder=$2
  shift 2
  have apt-get || die "$package is missing: install it and put it on PATH"
  need_packages "$@"
  say "unpacking the $package package into $folder"
  mkdir -p "$folder"
  (
    cd "$folder" || exit
    rm -f "$package"_*.deb
    apt-get download -qq "$package" 2>/dev/null || { as_root apt-get update -qq && apt-get download -qq "$package"; }
    dpkg-deb --extract "$package"_*.deb .
    rm "$package"_*.deb
  )
}

need_nginx() {
  local nginx_folder=${XDG_CACHE_HOME:-$HOME/.cache}/warmroute/nginx
  export PATH=$PATH:/usr/sbin:$nginx_folder/usr/sbin
  have nginx || unpack_package nginx "$nginx_folder" libcrypt1 libpcre2-8-0 zlib1g
}

need_redis() {
  local redis_folder=${XDG_CACHE_HOME:-$HOME/.cache}/warmroute/redis
  export PATH=$PATH:$redis_folder/usr/bin
  have redis-server && have redis-cli && return 0
  # The server is a link to a program of redis-tools, which starts nothing.
  unpack_package redis-server "$redis_folder" redis-tools
  ln -sf "$(command -v redis-check-rdb)" "$redis_folder/usr/bin/redis-server"
}

need_prometheus() {
  local prometheus_folder=${XDG_CACHE_HOME:-$HOME/.cache}/warmroute/prometheus
  export PATH=$PATH:$prometheus_folder/usr/bin
  have prometheus || unpack_package prometheus "$prometheus_folder"
  # Debian 13 has moved it to a package of its own.
  have promtool || unpack_package promtool "$prometheus_folder"
}

# The OpenAI SDK and ESLint need 22.13, which is newer than Debian's.
node_is_recent() {
  have node && have npm && printf '%s\n' v22.13.0 "$(node --version)" | sort --version-sort --check=quiet
}

install_node() {
  local prefix=$1 installer
  for installer in micromamba mamba conda; do
    have "$installer" || continue
    say "installing Node.js from conda-forge into $prefix"
    rm -rf "$prefix"
    "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge nodejs=24 >&2 ||
      die "installing Node.js failed; try again, or put Node.js 22.13 or later on PATH"
    touch "$prefix/installed"
    return 0
  done
  die "the tests need Node.js 22.13 or later, with npm. Put it on PATH, or install micromamba, which can fetch it"
}

# Leaves a recent Node.js on PATH, and the packages of package.json in node_modules.
need_node() {
  if ! node_is_recent; then
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/warmroute/node-24
    [[ -e $prefix/installed ]] || install_node "$prefix"
    export PATH=$prefix/bin:$PATH
  fi
  cmp -s package-lock.json node_modules/.installed-lock && return 0
  say "installing the packages of package.json into node_modules"
  npm ci --no-audit --no-fund --no-update-notifier --loglevel=error >&2
  cp package-lock.json node_modules/.installed-lock
}
