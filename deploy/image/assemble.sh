#!/bin/sh
# Lays out the image's files: the binary, the libraries it loads and the public CAs. There is no shell among them.
set -eu

usage="usage: $0 BINARY DIRECTORY"
binary=${1:?$usage}
root=${2:?$usage}

install -D -m 755 "$binary" "$root/usr/local/bin/vestibule"
libraries=$(ldd "$binary" | grep -o '/[^ ]*')
for library in $libraries; do
    install -D -m 755 "$library" "$root$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$(dirname "$0")/../../LICENSE" "$root/usr/share/doc/vestibule/LICENSE"
echo 'hosts: files dns' > "$root/etc/nsswitch.conf"
chmod 644 "$root/etc/nsswitch.conf"
install -d -m 1777 "$root/tmp"
