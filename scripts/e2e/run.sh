#!/usr/bin/env bash
# `make e2e`: builds the images, and runs the tests in tests/it/e2e whose names start with the argument.
# All of that happens in namespaces with no route to any other host, which end with this script.
set -euo pipefail
cd "$(dirname "$0")/../.."

# The release that the upgrade starts from.
old_commit=23b72fb
export E2E_OLD_RELEASE=target/e2e/$old_commit

fail() { echo "$*" >&2 && exit 1; }

# This part runs as whoever typed the command, so that root owns none of what it fetches and builds.
prepare() {
  [ "$(uname -s)" = Linux ] || fail "make e2e needs Linux."
  [ "$(id -u)" = 0 ] || command -v sudo >/dev/null || fail "make e2e starts kubelets, so it needs root or sudo."
  command -v unshare >/dev/null || fail "unshare is missing: install util-linux."
  PATH=$PATH:/usr/sbin command -v ip >/dev/null || fail "ip is missing: install iproute2."
  awk '/MemTotal/ {exit $2 < 10 * 2^20}' /proc/meminfo || fail "make e2e needs 10 GiB of memory, to build the image."
  git cat-file -e "$old_commit" || fail "Commit $old_commit is missing: run git fetch --unshallow."
  scripts/tools.sh kube-apiserver kube-scheduler kube-controller-manager etcd kubectl helm \
    kubelet containerd ctr containerd-shim-runc-v2 runc cni-plugins buildah busybox
  mkdir -p "$E2E_OLD_RELEASE" target/e2e/cargo
  git archive "$old_commit" | tar -x -C "$E2E_OLD_RELEASE"
  cargo fetch --quiet --locked --manifest-path "$E2E_OLD_RELEASE/Cargo.toml"
  cargo fetch --quiet --locked
  E2E_TESTS=$(cargo test --locked --test it --no-run --message-format json-render-diagnostics | grep -o '/[^"]*/deps/it-[0-9a-f]*' | tail -n 1)
  export E2E_TESTS
  [[ $("$E2E_TESTS" --list "e2e::$1") = *": test"* ]] || fail "No test in tests/it/e2e has a name that starts with $1."
}

inside() {
  # Only target/ can be written. The rest of what the tools write is in memory.
  mount -n --bind target target
  mount -n -o remount,bind,ro /
  for folder in /run /var/lib /var/log /var/tmp; do mount -n -t tmpfs none "$folder"; done
  cd "$PWD" || fail "The checkout cannot be under /run, /var/lib, /var/log or /var/tmp."
  export E2E_TOOLS=$PWD/.tools/bin E2E_IMAGES=/run/e2e/images TMPDIR=/run/e2e
  # The nodes have it under the name that the chart gives its placeholders.
  E2E_PAUSE_IMAGE=$(grep -o "registry.k8s.io/pause:.*" charts/ca-priority-helper/values.yaml)
  export E2E_PAUSE_IMAGE PATH=$E2E_TOOLS:$PATH:/usr/sbin
  mkdir -p "$E2E_IMAGES"

  # The pods' network. Its first address is also that of the Service `kubernetes`, so no kube-proxy is needed.
  # Without a fixed MAC address, the bridge's would change as pods come and go.
  ip link set lo up
  ip link add pods address 02:00:00:00:00:01 type bridge
  ip address add 10.0.0.1/16 dev pods
  ip link set pods up

  scripts/e2e/images.sh
  "$E2E_TESTS" --ignored --nocapture --test-threads=1 "e2e::$1"
}

clean_up() {
  # This kills every process in the namespaces, and their mounts and interfaces go with them.
  { kill -KILL "$namespaces" && wait "$namespaces"; } 2>/dev/null || true
  for _ in {1..100}; do
    find /sys/fs/cgroup -depth -type d \( -name "$cgroup" -o -path "*/$cgroup/*" \) -delete 2>/dev/null && return
    sleep 0.3
  done
  fail "Could not remove the cgroups named $cgroup."
}

case ${1:-} in
  --inside) inside "$2" ;;
  --as-root)
    unshare --net --mount --pid --cgroup --fork true || fail "make e2e must be able to make namespaces; a container needs to be privileged."
    cgroup=ca-priority-helper-e2e-$$
    unshare --net scripts/e2e/isolate.sh "$cgroup" scripts/e2e/run.sh --inside "$2" &
    namespaces=$!
    trap clean_up EXIT
    wait "$namespaces"
    ;;
  *)
    prepare "${1:-}"
    [ "$(id -u)" = 0 ] || exec sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" scripts/e2e/run.sh --as-root "${1:-}"
    exec scripts/e2e/run.sh --as-root "${1:-}"
    ;;
esac
