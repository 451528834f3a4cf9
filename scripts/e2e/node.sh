#!/usr/bin/env bash
# node.sh FOLDER NUMBER KUBELET_FLAGS...: one node, with 2 CPUs and 8 GiB, to be run by isolate.sh.
# It is named after its folder, and its pods get the addresses 10.0.NUMBER.0/24.
set -euo pipefail
cd "$1"
number=$2
hostname "${PWD##*/}"
for folder in /run/containerd /run/netns /var/lib /var/log; do
  mkdir -p "$folder"
  mount -t tmpfs none "$folder"
done

# The kubelet would change these for the whole machine, so it is shown files that have its values already.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  path=${setting%=*}
  echo "${setting#*=}" >"${path##*/}"
  mount --bind "${path##*/}" "/proc/sys/$path"
done

mkdir cni
cat >cni/pods.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "ipam": {
  "type": "host-local", "subnet": "10.0.0.0/16", "rangeStart": "10.0.$number.2", "rangeEnd": "10.0.$number.254"
}}]}
JSON

cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "$PWD/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$E2E_PAUSE_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$E2E_TOOLS/cni-plugins", conf_dir = "$PWD/cni"}
TOML
containerd --config containerd.toml --log-level warn &
until [ -S containerd.sock ]; do
  kill -0 $!
  sleep 0.1
done
for image in "$E2E_IMAGES"/*; do ctr -a containerd.sock -n k8s.io images import "$image"; done

memory_kib=$(awk '/MemTotal/ {print $2}' /proc/meminfo)
cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$PWD/containerd.sock
systemReserved: {cpu: $(($(getconf _NPROCESSORS_ONLN) * 1000 - 1930))m, memory: $((memory_kib - 7 * 1024 * 1024))Ki}
# Nothing outside the test's network namespace can reach it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
failSwapOn: false
failCgroupV1: false
makeIPTablesUtilChains: false
healthzPort: 0
resolvConf: ""
clusterDNS: [10.0.0.10]
volumePluginDir: $PWD/plugins
YAML
kubelet --config kubelet.yaml --node-ip 10.0.0.1 "${@:3}" &
wait -n
