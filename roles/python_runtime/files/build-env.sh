#!/bin/sh
# build-env.sh PACKAGES PREFIX: an environment from a folder of locked packages, with no network.
set -eu
packages=$1 prefix=$2 scratch=$1/scratch
umask 022
if [ -e "$prefix/.sublet-purged" ] && [ -n "$(find "$prefix" ! -type d ! -name .sublet-purged | head -n 1)" ]; then
  echo "$prefix holds files that a purge left because they are not sublet's. Move them away." >&2
  exit 1
fi
rm -rf "$prefix" "$scratch"
mkdir -p "$scratch"
cd "$packages"

# The installers read and write only the scratch folder, never root's own settings or caches.
isolated() { nice env -i PATH=/usr/bin:/bin LANG=C.UTF-8 HOME="$scratch" TMPDIR="$scratch" "$@"; }

install -m 0700 micromamba "$scratch/micromamba"
{
  echo @EXPLICIT
  while read -r file; do printf 'file://%s/%s\n' "$packages" "$file"; done < conda.txt
} > "$scratch/conda.txt"
isolated "$scratch/micromamba" create --yes --quiet --offline --no-rc --no-pyc --log-level error \
  --root-prefix "$scratch/mamba" --prefix "$prefix" --file "$scratch/conda.txt"

# The serving user cannot write bytecode here, and without it every Ray process starts several times slower.
# Its workers meet at a socket, for whose path the scratch folder's is too long.
isolated TMPDIR=/tmp "$prefix/bin/python" -m compileall -q -j 0 -x 'site-packages|/tests?/' "$prefix"/lib/python3.??/

set -- ./*.whl
if [ -e "$1" ]; then
  isolated "$prefix/bin/uv" pip install --quiet --offline --no-config --no-index --no-deps --no-cache \
    --compile-bytecode --python "$prefix/bin/python" "$@"
fi

rm -rf "$scratch"
chmod -R go-w,a+rX "$prefix"
sync --file-system "$prefix"
: > "$prefix/.sublet-built"
