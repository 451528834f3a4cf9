.PHONY: demo test e2e bench quality generated toolchain

# Most tests wait on servers, so more run at once than there are cores.
TEST_THREADS ?= 6
# Public recordings that are not in the repository. The tests that read them are ignored without them.
RECORDED_DATA ?= ../shared/data
export RECORDED_DATA
# AUTOSCALER may name a cluster-autoscaler binary. The tests that run it are ignored without one.
# EKS_MODULES may name a folder with checkouts of terraform-aws-eks and terraform-aws-kms, for one more test.

demo: toolchain
	cargo build --locked --bins --example demo
	@if scripts/tools.sh kube-apiserver kube-scheduler kube-controller-manager etcd; then \
		cargo run --locked --quiet --example demo; \
	else \
		echo "No API server can be had here, so this is the built-in fleet alone (plan --demo):"; \
		cargo run --locked --quiet -- plan --demo; \
	fi

test: toolchain
	scripts/tools.sh kube-apiserver kube-scheduler kube-controller-manager etcd kubectl helm promtool chromium actionlint \
		tofu terraform-providers moto_server aws
	.tools/bin/actionlint .github/workflows/*.yaml
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo test --locked -- --test-threads=$(TEST_THREADS)
	$(if $(wildcard $(RECORDED_DATA)/.),cargo test --locked --test it -- --ignored recorded::)
	$(if $(AUTOSCALER),cargo test --locked --test it -- --ignored real_autoscaler::)
	$(if $(EKS_MODULES),cargo test --locked --test it -- --ignored moto::)

# The image and the chart under real kubelets. It needs root or sudo, so it is not part of `make test`.
e2e: toolchain
	scripts/e2e/run.sh $(ONLY)

bench: toolchain
	scripts/tools.sh kube-apiserver kube-scheduler kube-controller-manager etcd
	cargo bench --locked --bench scale -- $(ONLY)
	$(if $(filter scheduler,$(or $(ONLY),scheduler)),SCHEDULER_SEEDS=300 cargo test --locked --lib real_scheduler -- --nocapture)

quality: toolchain
	cargo bench --locked --bench quality -- $(FLAGS)

# Rewrites docs/flags.md, the chart's permissions.yaml and config/manifests.yaml, which the tests compare with their sources.
generated: toolchain
	scripts/tools.sh helm
	UPDATE_GENERATED=1 cargo test --locked is_up_to_date

toolchain:
	@command -v cargo >/dev/null || { echo "cargo is missing: install Rust 1.95 or later (https://rustup.rs)"; exit 1; }
	@command -v cc >/dev/null || { echo "cc is missing: install a C compiler, such as gcc or clang"; exit 1; }
