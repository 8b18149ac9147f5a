#!/usr/bin/env bash
# Usage: dist.sh [FOLDER]
# Builds a tarball and, on Linux, a .deb for this platform into FOLDER (dist). Both hold DuckDB's extensions beside the
# program, which therefore needs no network.
#
#   VERSION          the version to stamp; by default the git tag, or 0.0.0 with the commit
#   EXTENSIONS_FROM  as for `lakeferry extensions install --from`; by default LAKEFERRY_EXTENSION_DIR, else pypi
#   BINARY           a lakeferry to package instead of building one
#   GZIP_LEVEL       1 to 9 (6)
set -euo pipefail
umask 022

mkdir -p "${1:-dist}"
out=$(cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."

if [ -z "${VERSION:-}" ]; then
	VERSION=$(git describe --tags --match 'v[0-9]*' 2>/dev/null) || VERSION=0.0.0+$(git rev-parse --short HEAD 2>/dev/null || echo source)
fi
version=${VERSION#v}
if ! [[ $version =~ ^[0-9][0-9A-Za-z.+-]*$ ]]; then
	echo "error: VERSION must look like 1.2.3" >&2
	exit 2
fi
system=$(go env GOOS)
arch=$(go env GOARCH)
name=lakeferry-$version-$system-$arch

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/$name

# pack ARCHIVE FOLDER MEMBER... writes a .tar.gz whose files belong to root.
pack() {
	local owner=(--uid 0 --gid 0)
	if [[ $(tar --version) == *GNU* ]]; then
		owner=(--owner=0 --group=0 --sort=name)
	fi
	COPYFILE_DISABLE=1 tar -c -f - "${owner[@]}" -C "$2" "${@:3}" | gzip -n "-${GZIP_LEVEL:-6}" >"$1"
}

licences() {
	echo "lakeferry holds the code below. DuckDB's extensions are under DuckDB's own licence, which is among these."
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/lakeferry | sort -u |
		while read -r module folder; do
			for file in "$folder"/{LICEN[CS]E,COPYING,NOTICE}*; do
				if [ -f "$file" ]; then
					printf '\n======== %s: %s\n\n' "$module" "${file##*/}"
					cat "$file"
				fi
			done
		done
}

assemble() {
	mkdir -p "$tree/completions"
	if [ -n "${BINARY:-}" ]; then
		cp "$BINARY" "$tree/lakeferry"
	else
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$tree/lakeferry" ./cmd/lakeferry
	fi
	"$tree/lakeferry" extensions install --from "${EXTENSIONS_FROM:-${LAKEFERRY_EXTENSION_DIR:-pypi}}" --extension-dir "$tree/extensions" >/dev/null
	for shell in bash zsh fish; do
		"$tree/lakeferry" completion "$shell" >"$tree/completions/lakeferry.$shell"
	done
	cp -R LICENSE ./*.md docs deploy "$tree"
	licences >"$tree/THIRD-PARTY-LICENSES"
	chmod -R u=rwX,go=rX "$tree"
}

# place SOURCE TARGET copies a file or folder of the tarball into the package.
place() {
	mkdir -p "$(dirname "$work/root/$2")"
	cp -Rl "$tree/$1" "$work/root/$2"
}

# debian uses ar, which comes with the compiler, so that any Linux can build the package.
debian() {
	place lakeferry usr/lib/lakeferry/lakeferry
	place extensions usr/lib/lakeferry/extensions
	mkdir "$work/root/usr/bin"
	ln -s ../lib/lakeferry/lakeferry "$work/root/usr/bin/lakeferry"
	place completions/lakeferry.bash usr/share/bash-completion/completions/lakeferry
	place completions/lakeferry.zsh usr/share/zsh/vendor-completions/_lakeferry
	place completions/lakeferry.fish usr/share/fish/vendor_completions.d/lakeferry.fish
	place deploy/systemd/sysusers.conf usr/lib/sysusers.d/lakeferry.conf
	for unit in deploy/systemd/*.{service,timer}; do
		place "$unit" "usr/lib/systemd/system/${unit##*/}"
	done
	place LICENSE usr/share/doc/lakeferry/copyright
	for path in "$tree"/{*.md,THIRD-PARTY-LICENSES,docs,deploy}; do
		place "${path##*/}" "usr/share/doc/lakeferry/${path##*/}"
	done

	# To dpkg, 1.2.3~rc1 comes before 1.2.3, and 1.2.3+5.gabc, five commits later, after it.
	local glibc ordered
	ordered=$(sed -E 's/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/; s/-/~/g' <<<"$version")
	local package=lakeferry_${ordered}_$arch.deb
	glibc=$(find "$work/root/usr/lib/lakeferry" -type f -exec objdump -p {} + | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)
	mkdir "$work/control"
	install -m 755 deploy/debian/postinst deploy/debian/prerm "$work/control"
	sed -e "s/@VERSION@/$ordered/; s/@ARCH@/$arch/; s/@GLIBC@/$glibc/; s/@SIZE@/$(du -sk "$work/root" | cut -f 1)/" \
		deploy/debian/control >"$work/control/control"
	echo 2.0 >"$work/debian-binary"
	pack "$work/control.tar.gz" "$work/control" .
	pack "$work/data.tar.gz" "$work/root" .
	(cd "$work" && ar rcD "$package" debian-binary control.tar.gz data.tar.gz)
	mv "$work/$package" "$out"
	built+=("$package")
}

assemble
built=("$name.tar.gz")
pack "$out/$name.tar.gz" "$work" "$name"
if [ "$system" = linux ]; then
	debian
fi
cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "${built[@]}"; else shasum -a 256 "${built[@]}"; fi | tee SHA256SUMS
