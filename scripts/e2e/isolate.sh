#!/usr/bin/env bash
# isolate.sh NAME COMMAND...: runs the command as a machine of its own, with its own processes, mounts and
# host name, and a new cgroup NAME as its root. Killing this process ends all of it but the empty cgroups.
set -euo pipefail
root=/sys/fs/cgroup
is_v2() { [ "$(stat -fc %T $root)" = cgroup2fs ]; }

join_cgroup() {
  if is_v2; then
    # A cgroup that has processes cannot pass its controllers on, so the new one goes under the root.
    grep -qw memory $root/cgroup.subtree_control || {
      echo "The memory controller is not enabled in $root/cgroup.subtree_control." >&2 && exit 1
    }
    mkdir "$root/$1"
    echo 0 >"$root/$1/cgroup.procs"
    return
  fi
  for line in $(</proc/self/cgroup); do
    IFS=: read -r _ controllers path <<<"$line"
    local folder=${controllers:-unified}
    local parent=$root/${folder#name=}$path
    [ -d "$parent" ] || continue
    mkdir "$parent/$1"
    if [ "$controllers" = cpuset ]; then cp "$parent"/cpuset.{cpus,mems} "$parent/$1"; fi
    echo 0 >"$parent/$1/cgroup.procs"
  done
}

# Without -n, mount would leave the folder /run/mount on the machine.
mount_cgroups() {
  if is_v2; then
    umount -n -R $root
    mount -n -t cgroup2 none $root
    mkdir $root/init
    echo 0 >$root/init/cgroup.procs
    sed -E 's/\w+/+&/g' $root/cgroup.controllers >$root/cgroup.subtree_control
    return
  fi
  local mounts
  mounts=$(findmnt -rn -t cgroup,cgroup2 -o FSTYPE,FS-OPTIONS,TARGET | grep " $root/")
  while read -r type options target; do
    umount -n "$target"
    mount -n -t "$type" -o "$options" none "$target"
  done <<<"$mounts"
}

case $1 in
  --join)
    join_cgroup "$2"
    exec unshare --cgroup "$0" --mount "${@:3}"
    ;;
  --mount)
    mount_cgroups
    exec "${@:2}"
    ;;
  *) exec unshare --pid --mount --uts --ipc --mount-proc --fork --kill-child "$0" --join "$@" ;;
esac
