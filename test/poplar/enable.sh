# Source this to put the stand-in on the paths that the Poplar SDK's enable.sh sets. It builds on first use.

if [ -n "${BASH_VERSION:-}" ]; then
  stand_in_source=$(dirname "${BASH_SOURCE[0]}")
elif [ -n "${ZSH_VERSION:-}" ]; then
  stand_in_source=$(dirname "$0")
else
  # A plain sh does not tell a sourced file where it is.
  stand_in_source=$(git rev-parse --show-toplevel 2>/dev/null || pwd)/test/poplar
fi
stand_in_source=$(cd "$stand_in_source" && pwd)
stand_in_sdk=$stand_in_source/.cache

mkdir -p "$stand_in_sdk" || return
# Test files source this at the same time, so only one of them may build.
$(command -v flock >/dev/null && echo flock "$stand_in_sdk/lock") make -s -j2 -C "$stand_in_source" >&2 || return

export POPLAR_SDK_ENABLED="$stand_in_sdk"
export PATH="$stand_in_sdk/bin:$PATH"
export CPATH="$stand_in_source/include${CPATH:+:$CPATH}"
export LIBRARY_PATH="$stand_in_sdk/lib${LIBRARY_PATH:+:$LIBRARY_PATH}"
export LD_LIBRARY_PATH="$stand_in_sdk/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
unset stand_in_source stand_in_sdk
