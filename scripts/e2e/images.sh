#!/usr/bin/env bash
# Builds the images that the nodes load, into $E2E_IMAGES. There is no registry, so the Dockerfile's two base
# images are made from this machine's Rust toolchain and C library.
set -euo pipefail
export BUILDAH_RUNTIME=runc
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$TMPDIR/policy.json"

# Takes a subcommand and its arguments.
builder() {
  buildah --root "$TMPDIR/buildah" --storage-driver vfs "$1" --signature-policy "$TMPDIR/policy.json" "${@:2}"
}

# Takes a name, a folder with the image's files, and further lines for its Dockerfile.
from_folder() {
  printf '%s\n' "FROM scratch" "COPY . /" "${@:3}" >"$2.Dockerfile"
  builder build --quiet -t "$1" -f "$2.Dockerfile" "$2" >/dev/null
}

save() { builder push --quiet "$1" "docker-archive:$E2E_IMAGES/$(tr /: -- <<<"$1").tar:$1"; }

mkdir -p "$TMPDIR"/{build,base,busybox/bin}

# The compilers and the crates are mounted into this one while it runs. So is a cache, to spare the next run the build.
mounts=(-v "$(rustc --print sysroot):/rust:ro" -v "${CARGO_HOME:-$HOME/.cargo}:/cargo:ro" -v "$PWD/target/e2e/cargo:/src/target")
for folder in /usr/{bin,include,lib,lib64,libexec} /etc/alternatives; do
  if [ -d "$folder" ]; then mounts+=(-v "$folder:$folder:ro"); fi
done
for folder in bin lib lib64; do ln -s "usr/$folder" "$TMPDIR/build/$folder"; done
mkdir "$TMPDIR/build/tmp"
from_folder localhost/build "$TMPDIR/build" "ENV PATH=/rust/bin:/usr/bin CARGO_HOME=/cargo CARGO_NET_OFFLINE=true"

# What distroless/cc has that the helper uses. It has no shell either.
libraries=$(ldd target/debug/ca-priority-helper | grep -o '/[^ ]*')
cp --parents --dereference $libraries /etc/ssl/certs/ca-certificates.crt "$TMPDIR/base"
from_folder localhost/base "$TMPDIR/base" "ENV PATH=/usr/local/bin"

cp --dereference .tools/bin/busybox "$TMPDIR/busybox/bin"
for program in sh sleep httpd; do ln -s busybox "$TMPDIR/busybox/bin/$program"; done
echo ok >"$TMPDIR/busybox/index.html"
from_folder localhost/busybox:1 "$TMPDIR/busybox" "USER 65535:65535"
save localhost/busybox:1

from_folder "$E2E_PAUSE_IMAGE" "$TMPDIR/busybox" "USER 65535:65535" 'ENTRYPOINT ["sh", "-c", "trap exit TERM; sleep inf & wait"]'
save "$E2E_PAUSE_IMAGE"

# The old release's Dockerfile cannot take other base images, so today's builds both.
for source in . "$E2E_OLD_RELEASE"; do
  image=localhost/ca-priority-helper:$(sed -n 's/^appVersion: //p' "$source/charts/ca-priority-helper/Chart.yaml")
  builder build -t "$image" -f "$PWD/Dockerfile" --network host "${mounts[@]}" \
    --build-arg BUILD_IMAGE=localhost/build --build-arg BASE_IMAGE=localhost/base "$source"
  save "$image"
done
