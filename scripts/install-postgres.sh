#!/usr/bin/env bash
# Usage: install-postgres.sh DIR [MAJOR [EXTENSION=VERSION...]]
# Puts Postgres's programs in DIR/bin, from conda-forge or else from Debian's packages. It needs no root, and installs
# no system package or service. Extensions come only from conda-forge.
set -euo pipefail

mkdir -p "$(dirname "$1")"
dir="$(cd "$(dirname "$1")" && pwd -P)/$(basename "$1")"
major=${2:-}
extensions=("${@:3}")

open_to_all() {
	[ -n "$(find "$1" -maxdepth 0 -perm -001)" ] && { [ "$1" = / ] || open_to_all "$(dirname "$1")"; }
}

from_conda_forge() {
	local conda
	conda=$(command -v micromamba || command -v mamba || command -v conda) || return
	"$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "postgresql${major:+=$major}" \
		${extensions[@]+"${extensions[@]}"}
}

# Unpacks the server and those of its dependencies that the system lacks, with package lists of its own.
from_debian() {
	[ ${#extensions[@]} = 0 ] && command -v apt-get >/dev/null || return
	rm -rf "$prefix"
	mkdir -p "$prefix/apt/lists/partial" "$prefix/apt/archives/partial" "$prefix/bin"
	local apt=(-qq -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt" -o Debug::NoLocking=1)
	apt-get "${apt[@]}" update || return
	major=${major:-$(apt-cache "${apt[@]}" depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')}
	apt-get "${apt[@]}" install --yes --download-only --reinstall --no-install-recommends \
		"postgresql-$major" "postgresql-client-$major" || return

	local package program libraries
	for package in "$prefix"/apt/archives/*.deb; do
		dpkg-deb --extract "$package" "$prefix/root" || return
	done
	rm -rf "$prefix/apt"
	libraries=$(printf '%s:' "$prefix"/root/usr/lib/*-linux-gnu* "$prefix"/root/lib/*-linux-gnu*)
	for program in "$prefix/root/usr/lib/postgresql/$major/bin"/*; do
		printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "${libraries%:}" "$program" >"$prefix/bin/${program##*/}"
	done
	chmod +x "$prefix"/bin/*
}

# Root runs the server as another user, who cannot enter a checkout under /root. DIR is then a link to an open folder.
umask 022
rm -rf "$dir"
prefix=$dir
if [ "$(id -u)" = 0 ] && ! open_to_all "$(dirname "$dir")"; then
	parent=$(mktemp -d /var/tmp/lakeferry-postgres.XXXXXX)
	chmod 755 "$parent"
	prefix=$parent/postgres
	ln -s "$prefix" "$dir"
fi

echo "installing Postgres${major:+ $major} in $prefix" >&2
if ! from_conda_forge && ! from_debian; then
	rm -rf "$dir" "${parent:-$prefix}"
	if [ ${#extensions[@]} != 0 ]; then
		echo "error: could not install Postgres $major with ${extensions[*]} from conda-forge" >&2
		echo "hint:  install micromamba, mamba or conda" >&2
		exit 1
	fi
	echo "error: could install Postgres${major:+ $major} neither from conda-forge (with micromamba) nor from Debian's packages" >&2
	echo "hint:  install it yourself, and set LAKEFERRY_PG_BIN to the folder that holds initdb" >&2
	exit 1
fi
