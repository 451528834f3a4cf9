#!/usr/bin/env bash
# Puts the named programs in .tools/bin: from KUBEBUILDER_ASSETS or PATH if they are there, else
# from conda-forge or Debian. Nothing outside the checkout is changed.
set -euo pipefail

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
mkdir -p "$tools/bin"
[ $# -gt 0 ] || set -- kube-apiserver etcd kubectl helm

conda_package() {
  case $1 in
    kube-apiserver | kube-scheduler | kube-controller-manager | kubelet) echo kubernetes-server ;;
    kubectl) echo kubernetes-client ;;
    helm) echo kubernetes-helm ;;
    tofu) echo opentofu ;;
    moto_server) echo moto ;;
    aws) echo awscli ;;
    terraform-providers) echo terraform-provider-{aws,cloudinit,null,time,tls} ;;
    etcd | actionlint) echo "$1" ;;
    *) echo "tools.sh does not know $1" >&2 && exit 2 ;;
  esac
}

# The package, and the file or folder in it. Nothing for a program that comes from conda-forge.
debian_package() {
  case $1 in
    chromium) echo chromium ;;
    promtool) echo prometheus bin/promtool ;;
    containerd | ctr | containerd-shim-runc-v2) echo containerd "bin/$1" ;;
    runc) echo runc sbin/runc ;;
    buildah) echo buildah bin/buildah ;;
    cni-plugins) echo containernetworking-plugins lib/cni ;;
    busybox) echo busybox-static bin/busybox ;;
  esac
}

first_on_path() {
  for name in "$@"; do command -v "$name" && return; done
  return 1
}

find_installed() {
  if [ -n "${KUBEBUILDER_ASSETS:-}" ] && [ -x "$KUBEBUILDER_ASSETS/$1" ]; then
    echo "$(cd "$KUBEBUILDER_ASSETS" && pwd)/$1"
  elif [ "$1" = chromium ]; then
    first_on_path "${CHROMIUM:-chromium}" chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
  elif [ "$1" = busybox ]; then
    # It goes into images that have no C library, and the one on PATH is seldom linked statically.
    return 1
  elif [[ $1 = moto_server || $1 = aws ]] && first_on_path micromamba mamba conda >/dev/null; then
    # On PATH these are often wrappers, which need the environment that the tests clear.
    return 1
  else
    command -v "$1"
  fi
}

# Each package has a prefix of its own, so that adding one never disturbs another.
from_conda() {
  local packages package installer target
  packages=$(conda_package "$1")
  package=${packages%% *}
  # The providers are a folder, in the layout of a filesystem_mirror.
  if [ "$1" = terraform-providers ]; then target=$tools/$package/plugins; else target=$tools/$package/bin/$1; fi
  if [ -x "$target" ]; then
    ln -sf "$target" "$tools/bin/$1"
    return
  fi
  installer=$(first_on_path micromamba mamba conda) || {
    echo "$1 is missing. Put it on PATH or in KUBEBUILDER_ASSETS, or install micromamba, mamba or conda to have it fetched (package $package)." >&2
    return 1
  }
  echo "Fetching $1 (package $package) into .tools" >&2
  rm -rf "${tools:?}/$package"
  if ! MAMBA_ROOT_PREFIX=$tools/mamba CONDA_PKGS_DIRS=$tools/packages \
    "$installer" create -y -q -p "$tools/$package" --override-channels -c conda-forge $packages >"$tools/install.log" 2>&1 ||
    [ ! -x "$target" ]; then
    tail -n 20 "$tools/install.log" >&2
    echo "Could not fetch $package. Put $1 on PATH or in KUBEBUILDER_ASSETS." >&2
    return 1
  fi
  # OpenTofu looks for them under the name of its own registry, and follows no link to that.
  if [ "$1" = terraform-providers ]; then mv "$target"/registry.* "$target/registry.opentofu.org"; fi
  ln -sf "$target" "$tools/bin/$1"
}

# Unpacks Debian packages into a folder, with those of their dependencies that this machine lacks.
unpack_debs() {
  local root=$1
  shift
  local apt=(apt-get -qq -y -o Debug::NoLocking=1 -o "Dir::State::lists=$root/lists" -o "Dir::Cache=$root/cache" -o "Dir::Cache::archives=$root/cache/archives")
  mkdir -p "$root/lists/partial" "$root/cache/archives/partial"
  "${apt[@]}" update && "${apt[@]}" install --reinstall --download-only --no-install-recommends "$@" || return 1
  for package in "$root"/cache/archives/*.deb; do dpkg -x "$package" "$root" || return 1; done
  rm -rf "$root/cache" "$root/lists"
}

# Writes .tools/bin/NAME, which runs a program with the libraries that were unpacked beside it.
wrap() {
  local name=$1 root=$2 program=$3 libraries
  shift 3
  libraries=$(find "$root" -name '*.so*' -exec dirname {} \; | sort -u | paste -sd: -)
  if [[ -z $libraries || -d $program ]]; then
    ln -s "$program" "$tools/bin/$name"
  else
    printf '#!/usr/bin/env bash\nexec env%s "$@"\n' "$(printf ' %q' "LD_LIBRARY_PATH=$libraries" "$@" "$program")" >"$tools/bin/$name"
    chmod +x "$tools/bin/$name"
  fi
}

unpack() {
  local root=$tools/$2 path
  [[ -e $root/$3 || -e $root/usr/$3 ]] || unpack_debs "$root" "$2" || return 1
  for path in "$root/$3" "$root/usr/$3"; do
    [ -e "$path" ] && wrap "$1" "$root" "$path" && return
  done
}

unpack_chromium() {
  local root=$tools/chromium
  unpack_debs "$root" chromium fonts-dejavu-core && [ -x "$root/usr/lib/chromium/chromium" ] || return 1
  cat >"$root/fonts.conf" <<FONTS
<fontconfig>
  <dir>/usr/share/fonts</dir><dir>$root/usr/share/fonts</dir><cachedir>$root/font-cache</cachedir>
  <match><edit name="family" mode="append"><string>DejaVu Sans</string></edit></match>
</fontconfig>
FONTS
  wrap chromium "$root" "$root/usr/lib/chromium/chromium" "FONTCONFIG_FILE=$root/fonts.conf"
}

# Takes the program, and what debian_package says of it.
from_debian() {
  if command -v apt-get >/dev/null; then
    echo "Fetching $1 (package $2) into .tools" >&2
    if [ "$1" = chromium ]; then unpack_chromium; else unpack "$@"; fi >"$tools/install.log" 2>&1 && return
    tail -n 20 "$tools/install.log" >&2
  fi
  case $1 in
    chromium) echo "Chromium is missing. Install Chromium or Google Chrome, or set CHROMIUM to its path." >&2 ;;
    *) echo "$1 is missing, and apt-get could not fetch it. Install what Debian calls $2, and link its $3 as .tools/bin/$1." >&2 ;;
  esac
  return 1
}

status=0
for program in "$@"; do
  [ -x "$tools/bin/$program" ] && continue
  rm -f "$tools/bin/$program"
  if path=$(find_installed "$program"); then
    ln -s "$path" "$tools/bin/$program"
  elif package=$(debian_package "$program") && [ -n "$package" ]; then
    from_debian "$program" $package || status=1
  else
    from_conda "$program" || status=1
  fi
done
exit $status
