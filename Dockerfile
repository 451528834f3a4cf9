# Give others where these registries cannot be reached. The second needs a glibc no older than the first's, and CA certificates.
ARG BUILD_IMAGE=rust:1.95-trixie
ARG BASE_IMAGE=gcr.io/distroless/cc-debian13:nonroot

# Cross-compiles on the builder's own architecture: under emulation the AWS SDK takes hours.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
ARG BUILDARCH
ARG TARGETARCH
WORKDIR /src
COPY . .
# One build takes about 9 GB of memory. The locked mount makes the platforms take turns.
RUN --mount=type=cache,id=ca-priority-helper-crates,target=/usr/local/cargo/registry,sharing=locked \
    set -eu; \
    case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "only amd64 and arm64 are supported" >&2; exit 1 ;; \
    esac; \
    target="$cpu-unknown-linux-gnu"; \
    if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update; \
      apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
      rustup target add "$target"; \
    fi; \
    cargo build --release --locked --target "$target" --config "target.$target.linker='$cpu-linux-gnu-gcc'"; \
    cp "target/$target/release/ca-priority-helper" /ca-priority-helper

FROM $BASE_IMAGE
COPY --from=build /ca-priority-helper /usr/local/bin/ca-priority-helper
# glibc otherwise keeps freed memory apart for each thread.
ENV MALLOC_ARENA_MAX=1
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/ca-priority-helper"]
