#!/usr/bin/env bash
# Runs the tests, with those that need a Temporal server. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/target/temporal
PATH=$PATH:$prefix/bin
if ! command -v temporal >/dev/null; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Leaving out the Temporal tests, which need \`temporal\`, or micromamba to install it." >&2
    exec cargo test --locked --workspace "$@"
  }
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge 'temporalio-cli>=1.7'
fi
exec cargo test --locked --workspace --features temporal "$@"
