#!/bin/sh
# Measures the starter set again, in about three minutes on an idle machine:
#
#   examples/starter/measure.sh >internal/calib/starter.csv
#
# Each task file names the Debian packages that it needs. SNUG is the program to use.
set -eu
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
for file in "$(dirname "$0")"/*.yaml; do
	"${SNUG:-snug}" run --data "$data" "$file" >&2
done
"${SNUG:-snug}" export --data "$data"
