#!/usr/bin/env bash
# Makes a .deb and a tarball of what is built in the folder $1, and puts them in the folder $2.
set -euo pipefail
umask 022

build=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=$("$build/warmroute" --version | sed -n '1s/.* //p')

# Copies the licence of each Debian package named after the folder $1 into it.
add_notices() {
  local folder=$1 package
  shift
  mkdir -p "$folder"
  for package; do
    # Slim container images leave these files out.
    cp "/usr/share/doc/$package/copyright" "$folder/$package.txt" || echo "package: $package has no licence file here" >&2
  done
}

# Installs under the prefix $1.
install_into() {
  cmake --install "$build" --prefix "$1" --strip >/dev/null
  # These are compiled in, not linked.
  add_notices "$1/share/doc/warmroute/notices" libjs-chart.js libcli11-dev nlohmann-json3-dev cppzmq-dev libxxhash-dev \
    "$(package_of /usr/include/boost/version.hpp)"
}

# The Debian package that owns a file, under either of its names in a merged /usr.
package_of() {
  local file
  file=$(realpath "$1")
  { dpkg-query --search "$file" 2>/dev/null || dpkg-query --search "${file#/usr}"; } | cut -d: -f1
}

make_deb() {
  local root=$work/debian/warmroute architecture depends
  architecture=$(dpkg --print-architecture)
  install_into "$root/usr"
  gzip -9n "$root/usr/share/man/man1/warmroute.1"
  mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
  install -D -m 644 deploy/warmroute.service "$root/usr/lib/systemd/system/warmroute.service"
  install -D -m 644 deploy/gateway.yaml "$root/etc/warmroute/gateway.yaml"
  install -m 600 packaging/environment "$root/etc/warmroute/environment"

  install -D -m 755 -t "$root/DEBIAN" packaging/debian/{postinst,prerm,postrm}
  install -m 644 packaging/debian/conffiles "$root/DEBIAN"
  touch "$work/debian/control" # dpkg-shlibdeps wants one
  depends=$(cd "$work" && dpkg-shlibdeps --warnings=0 -O "$root/usr/bin/warmroute")
  local control
  control=$(<packaging/debian/control)
  control=${control/@VERSION@/"$version"}
  control=${control/@ARCHITECTURE@/"$architecture"}
  control=${control/@MAINTAINER@/"${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>"}
  control=${control/@KIBIBYTES@/"$(du -sk --apparent-size "$root" | cut -f1)"}
  echo "${control/@DEPENDS@/"${depends#shlibs:Depends=}"}" >"$root/DEBIAN/control"
  (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

  local file=$out/warmroute_${version}_$architecture.deb
  dpkg-deb --root-owner-group --build "$root" "$file" >/dev/null
  echo "$file"
}

make_tarball() {
  local name library package
  name=warmroute-$version-linux-$(uname -m)
  local root=$work/$name
  install_into "$root"
  mkdir "$root/lib"
  for library in $(ldd "$root/bin/warmroute" | awk '$2 == "=>" {print $3}'); do
    package=$(package_of "$library")
    # glibc has to match the system's loader and its name-service modules.
    [[ $package != libc6 ]] || continue
    install -m 644 "$library" "$root/lib"
    add_notices "$root/share/doc/warmroute/notices" "$package"
    # shellcheck disable=SC2016 # the loader expands it
    [[ -z $(patchelf --print-rpath "$library") ]] || patchelf --set-rpath '$ORIGIN' "$root/lib/${library##*/}"
  done
  # Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$root/bin/warmroute"
  tar --create --gzip --owner=0 --group=0 --sort=name --file "$out/$name.tar.gz" --directory "$work" "$name"
  echo "$out/$name.tar.gz"
}

make_deb
make_tarball
