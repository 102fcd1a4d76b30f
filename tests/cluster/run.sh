#!/usr/bin/env bash
# Install what the tests marked `cluster` need, build the CPU images, and run those tests. Arguments go to pytest.
# It needs root, Debian's packages and micromamba. The tests start their own servers, on loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-.venv/bin/python}
podman=$PWD/tests/cluster/podman
version=$(cat .python-version)
base=localhost/slideline/python:$version-bookworm
CLUSTER_TOOLS=$(realpath -m "${CLUSTER_TOOLS:-build/cluster}")
export CLUSTER_TOOLS

fail() { echo "$1" >&2; exit 1; }
[ "$(id -u)" = 0 ] || fail "The cluster tests build and run images as root. Run them with sudo."
command -v micromamba >/dev/null || fail "micromamba is not installed. It brings Python and kube-apiserver."
mkdir -p "$CLUSTER_TOOLS"

if [ ! -f "$CLUSTER_TOOLS/kubernetes/.ready" ]; then
  (
    rm -rf "$CLUSTER_TOOLS/kubernetes"
    micromamba create --quiet --yes --prefix "$CLUSTER_TOOLS/kubernetes" --channel conda-forge \
      'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd actionlint >/dev/null
    touch "$CLUSTER_TOOLS/kubernetes/.ready"
  ) &
  installing=$!
fi

packages=(podman runc mmdebstrap debian-archive-keyring openssl binutils)
if [ "$(dpkg-query --show --showformat='${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi

# Made here, so that the tests need no image registry. Like Debian's slim images, it has no manuals or translations.
if ! "$podman" image exists "$base"; then
  # Debian's own Python is too old. This one is cut down: no debugging symbols, headers or Tk.
  rm -rf "$CLUSTER_TOOLS/python"
  micromamba create --quiet --yes --prefix "$CLUSTER_TOOLS/python" --relocate-prefix /opt/python --always-copy \
    --no-pyc --channel conda-forge "python=$version" python-gil >/dev/null
  rm -rf "$CLUSTER_TOOLS"/python/{bin/*-ld,conda-meta,include,man,share,lib/{*.a,libpython*,{,lib}{tcl,tk}*}}
  strip --strip-unneeded "$CLUSTER_TOOLS"/python/{"bin/python$version",lib/python$version/lib-dynload/*.so}
  mmdebstrap --quiet --variant=essential --include=ca-certificates,libstdc++6,passwd \
    --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr \
    --customize-hook='cp -a "$CLUSTER_TOOLS/python" "$1/opt"' \
    --customize-hook="ln -s /opt/python/bin/python$version \"\$1/usr/local/bin\"" \
    --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Retries "3"' \
    --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' bookworm "$CLUSTER_TOOLS/base.tar" >/dev/null
  "$podman" import --quiet "$CLUSTER_TOOLS/base.tar" "$base" >/dev/null
  rm -r "$CLUSTER_TOOLS"/{base.tar,python}
fi

"$python" containers/build.py --cpu-only --base "$base" --engine "$podman" --out "$CLUSTER_TOOLS/images.json"
[ -z "${installing:-}" ] || wait "$installing"
PATH=$CLUSTER_TOOLS/kubernetes/bin:$PATH "$python" -m pytest -m cluster -n 2 --dist loadfile tests/cluster "$@"
