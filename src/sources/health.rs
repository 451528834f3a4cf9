//! How a source has fared: its last error, and the age of its data.

use crate::{aws::AwsError, cluster::KubeError, model::Source};
use std::time::Duration;
use tokio::time::Instant;

#[derive(Clone, Debug)]
pub struct Health {
    pub revision: u64,
    pub error: Option<FetchError>,
    pub errors: u64,
    /// Since when it has failed, and how often in a row.
    failing: Option<(jiff::Timestamp, u32)>,
    pub has_loaded: bool,
    /// When it last succeeded or, if it never has, when it started.
    good_at: Instant,
    /// For a poll: when the outside world last answered. `None` if it has had nothing to ask.
    pub fetched_at: Option<Instant>,
    /// `None` for a watch, which is current for as long as it does not fail.
    interval: Option<Duration>,
    may_be_denied: bool,
}

impl Health {
    pub(super) fn new(source: Source, interval: Option<Duration>) -> Self {
        Self {
            revision: 0,
            error: None,
            errors: 0,
            failing: None,
            has_loaded: false,
            good_at: Instant::now(),
            fetched_at: None,
            interval,
            may_be_denied: source.may_be_denied(),
        }
    }

    /// Takes in the outcome of one try.
    pub(super) fn record(&mut self, error: Option<FetchError>) {
        // A watch's data was current until the moment it failed.
        if error.is_none() || self.age().is_zero() {
            self.good_at = Instant::now();
        }
        self.revision += u64::from(error.is_none() && !self.has_loaded);
        self.has_loaded |= error.is_none();
        self.errors += u64::from(error.is_some());
        let (since, failures) = self.failing.unwrap_or((jiff::Timestamp::now(), 0));
        self.failing = error.is_some().then_some((since, failures.saturating_add(1)));
        self.error = error;
    }

    /// Since when it has failed, and why. A single failure is no outage.
    pub fn outage(&self) -> Option<(jiff::Timestamp, &FetchError)> {
        let ((since, failures), error) = self.failing.zip(self.error.as_ref())?;
        (!self.is_off() && (failures > 1 || error.is_lasting)).then_some((since, error))
    }

    pub fn is_watch(&self) -> bool {
        self.interval.is_none()
    }

    /// An optional permission is missing.
    pub fn is_off(&self) -> bool {
        self.may_be_denied && self.error.as_ref().is_some_and(|error| error.is_lasting)
    }

    pub fn age(&self) -> Duration {
        let is_live = self.is_watch() && self.has_loaded && self.error.is_none();
        if is_live { Duration::ZERO } else { self.good_at.elapsed() }
    }

    /// Whether it is failing in a way that a replica which reads it at the same time would not be.
    /// One failed poll of a slow source may only mean that the other replica has not polled yet.
    pub fn is_ailing(&self) -> bool {
        let is_frequent = self.interval.is_none_or(|interval| interval <= Duration::from_secs(60));
        self.error.is_some() && (is_frequent || !self.has_loaded || self.is_stale())
    }

    /// Three refreshes in a row were missed, or it could never be read.
    pub fn is_stale(&self) -> bool {
        const WATCH_GRACE: Duration = Duration::from_secs(60);
        let grace = self
            .interval
            .filter(|_| self.has_loaded)
            .map_or(WATCH_GRACE, |interval| interval.saturating_mul(3));

        self.error
            .as_ref()
            .filter(|_| !self.is_off())
            .is_some_and(|error| self.age() > grace || (error.is_lasting && !self.has_loaded))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct FetchError {
    pub message: String,
    /// Trying again soon cannot help, so nobody should wait for it.
    pub is_lasting: bool,
}

impl From<String> for FetchError {
    fn from(message: String) -> Self {
        Self { message, is_lasting: false }
    }
}

impl From<AwsError> for FetchError {
    fn from(error: AwsError) -> Self {
        Self { message: error.to_string(), is_lasting: error.is_lasting() }
    }
}

impl From<KubeError> for FetchError {
    fn from(error: KubeError) -> Self {
        Self { message: error.to_string(), is_lasting: matches!(error, KubeError::Denied { .. }) }
    }
}
