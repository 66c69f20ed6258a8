#!/usr/bin/env bash
# Usage: deploy/image/assemble.sh BINARY DIRECTORY
#
# Lays out the image's files: the binary, the libraries that it loads, the public CAs and the licences of them all.
# There is no shell among them.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../common.sh"
(($# == 2)) || usage 2
binary=$1
root=$2

architecture=$(architecture_of "$binary")
library_packages=("libc6:$architecture" "libgcc-s1:$architecture")
packages=("${library_packages[@]}" ca-certificates)
for package in "${packages[@]}"; do
  need_package "$package"
done

install -D -m 755 "$binary" "$root/usr/local/bin/vestibule"
install -D -m 644 "$checkout/LICENSE" "$root/usr/share/doc/vestibule/LICENSE"
"$checkout/deploy/image/licenses" > "$root/usr/share/doc/vestibule/THIRD-PARTY-LICENSES"

# ldd can't read a program of another architecture.
loader=$(readelf --program-headers "$binary" | sed -n 's/.*interpreter: \(.*\)]$/\1/p')
libraries=$(readelf --dynamic "$binary" | sed -n 's/.*Shared library: \[\(.*\)]$/\1/p')
available=$(dpkg-query --listfiles "${library_packages[@]}")
for library in $libraries; do
  path=$(grep --max-count=1 -- "-linux-gnu/$library\$" <<< "$available") ||
    fail "$binary loads $library, which is not in ${library_packages[*]}" "build it on this system"
  install -D -m 755 "$path" "$root$path"
done
if [[ $loader ]]; then
  install -D -m 755 "$loader" "$root$loader"
fi

# The machine's own bundle would bring along whichever CAs were added to it.
install -d "$root/etc/ssl/certs"
awk 1 /usr/share/ca-certificates/mozilla/*.crt > "$root/etc/ssl/certs/ca-certificates.crt"
echo 'hosts: files dns' > "$root/etc/nsswitch.conf"
install -d -m 1777 "$root/tmp"

# Scanners find the packages' versions here, as they do in a distroless image.
install -m 644 /etc/os-release "$root/etc/os-release"
install -d "$root/var/lib/dpkg/status.d"
for package in "${packages[@]}"; do
  name=${package%:*}
  dpkg-query --status "$package" > "$root/var/lib/dpkg/status.d/$name"
  install -D -m 644 "/usr/share/doc/$name/copyright" "$root/usr/share/doc/$name/copyright"
done
# The copyright files refer to these texts.
install -D -m 644 -t "$root/usr/share/common-licenses" /usr/share/common-licenses/{GPL-2,GPL-3,LGPL-2.1,MPL-2.0}
