//! Real servers and an AWS stand-in, shared by the tests, the demo and the benchmarks.

pub mod autoscaler;
pub mod availability;
pub mod aws;
pub mod browser;
pub mod cases;
pub mod control_plane;
pub mod eks_fleet;
pub mod fleet;
pub mod helper;
pub mod kube;
pub mod kubelet;
pub mod machines;
pub mod moto;
pub mod ranking;
pub mod rig;

pub mod webhook;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// Only a test that is failing waits this long.
pub const DEADLINE: Duration = Duration::from_secs(180);

pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn tool(name: &str) -> PathBuf {
    let path = repo(".tools/bin").join(name);
    assert!(path.exists(), "{name} is missing; run scripts/tools.sh {name}");
    path
}

/// Polls `check` until it gives `Ok`. Its last `Err` says what was seen instead.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T, String>) -> T {
    within(DEADLINE, what, check).await
}

pub async fn within<T>(
    deadline: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(seen) => {
                assert!(started.elapsed() < deadline, "gave up waiting for {what}; last saw:\n{seen}")
            }
        }
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

pub fn ensure(holds: bool, seen: impl std::fmt::Debug) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{seen:?}")) }
}

pub fn ago(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds)
}

/// Recorded public data, which is not part of the repository. `RECORDED_DATA` names its folder.
pub fn recorded(name: &str) -> PathBuf {
    let folder = repo(&std::env::var("RECORDED_DATA").unwrap_or_else(|_| "../shared/data".to_owned()));
    assert!(folder.is_dir(), "there is no recorded data in {}; see docs/performance.md", folder.display());
    folder.join(name)
}

pub fn read_maybe_gzipped(path: &Path) -> String {
    let file = std::fs::File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let is_gzipped = path.extension().is_some_and(|extension| extension == "gz");
    if is_gzipped {
        std::io::read_to_string(flate2::read::GzDecoder::new(file))
    } else {
        std::io::read_to_string(file)
    }
    .unwrap()
}

pub fn tls_acceptor(tls: &rcgen::CertifiedKey<rcgen::KeyPair>) -> tokio_rustls::TlsAcceptor {
    use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs};
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let (chain, key) = (vec![tls.cert.der().clone()], tls.signing_key.serialize_der().try_into().unwrap());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    std::sync::Arc::new(builder.with_single_cert(chain, key).unwrap()).into()
}
