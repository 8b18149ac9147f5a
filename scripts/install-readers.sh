#!/usr/bin/env bash
# Usage: install-readers.sh DIR [spark]
# Makes a Python environment at DIR/bin/python with the other programs that the tests read a lake with, or with Spark.
set -euo pipefail

packages=(pyiceberg==0.12.0 pyarrow==27.0.0 ducklake-sdk==0.0.21 polars==2.2.0 polars-hash==0.9.3 datafusion==55.0.0)
if [ "${2:-}" = spark ]; then packages=(pyspark==4.1.4); fi

trap 'rm -f "$1/bin/python"' ERR
if ! python3 -m venv --clear "$1"; then
	echo "error: the readers need Python 3.10 or later with its venv module" >&2
	echo "hint:  install it (Debian: python3-venv), or set LAKEFERRY_READERS to a python that has ${packages[*]}" >&2
	false
fi
"$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --only-binary pyarrow "${packages[@]}"
if [ "${2:-}" = spark ]; then
	runtime=iceberg-spark-runtime-4.1_2.13
	curl --fail --silent --show-error --output-dir "$(echo "$1"/lib/python*/site-packages/pyspark/jars)" --remote-name \
		"https://repo.maven.apache.org/maven2/org/apache/iceberg/$runtime/1.12.0/$runtime-1.12.0.jar"
fi
