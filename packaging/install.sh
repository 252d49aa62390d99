#!/bin/sh
# Copies jit_provider into a server: ./install.sh [PG_CONFIG]
set -eu

pg_config=${1:-${PG_CONFIG:-pg_config}}
here=$(dirname "$0")
served=" @RELEASES@ "

fail() {
    echo "error: $1" >&2
    exit 1
}

version=$("$pg_config" --version) || fail "name the server's pg_config: $0 /path/to/pg_config"
release=$(echo "$version" | cut -d ' ' -f 2)
if [ "${served#* "$release" }" = "$served" ]; then
    fail "this build is for PostgreSQL$served- take one for $release, or run make install in the source"
fi

# Renaming keeps the old library whole for the backends that have it mapped.
library=$("$pg_config" --pkglibdir)/jit_provider.so
install -m 755 "$here/lib/jit_provider.so" "$library.partial" || fail "run this as the server's owner, or with sudo"
mv -f "$library.partial" "$library"
install -m 644 "$here"/extension/* "$("$pg_config" --sharedir)/extension"
echo "Installed into PostgreSQL $release. $here/README.md has the three lines of configuration."
