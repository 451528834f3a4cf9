//! Kubernetes Events on the output ConfigMap, rate-limited for each reason, and on what moves touch.

use crate::cluster::{Cluster, Event, Subject};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

const REFILL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum EventReason {
    TopTierChanged,
    HoldStarted,
    HoldEnded,
    InvalidHint,
    GroupWarning,
    SourceStale,
    PublishFailed,
    #[strum(serialize = "ReturnStarted")]
    MoveStarted,
    #[strum(serialize = "ReturnCordoned")]
    MoveCordoned,
    #[strum(serialize = "ReturnEvicting")]
    MoveEvicting,
    #[strum(serialize = "ReturnEmptied")]
    MoveEmptied,
    #[strum(serialize = "ReturnFinished")]
    MoveFinished,
    #[strum(serialize = "ReturnUndone")]
    MoveUndone,
    ReplacementStarted,
    PodMoved,
}

impl EventReason {
    pub fn is_warning(self) -> bool {
        matches!(
            self,
            Self::HoldStarted
                | Self::InvalidHint
                | Self::GroupWarning
                | Self::SourceStale
                | Self::PublishFailed
                | Self::MoveUndone
        )
    }

    /// How many may come at once. After that, one a minute.
    fn burst(self) -> u32 {
        match self {
            Self::TopTierChanged => 3,
            // As many nodes as may move at once.
            _ if self >= Self::MoveStarted => 50,
            _ => 10,
        }
    }
}

pub struct Recorder {
    cluster: Cluster,
    config_map: String,
    identity: String,
    /// When each reason's allowance of Events will be full again.
    refilled_at: BTreeMap<EventReason, Instant>,
    has_warned: bool,
}

impl Recorder {
    pub fn new(cluster: &Cluster, config_map: &str, identity: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            config_map: config_map.to_owned(),
            identity: identity.to_owned(),
            refilled_at: BTreeMap::new(),
            has_warned: false,
        }
    }

    fn event<'a>(&'a self, subject: Subject<'a>, reason: EventReason, message: &'a str) -> Event<'a> {
        Event {
            subject,
            reporter: &self.identity,
            reason: reason.into(),
            is_warning: reason.is_warning(),
            message,
        }
    }

    /// The permission for this is optional, and `doctor` says where it is missing.
    pub async fn record_on(&self, subject: Subject<'_>, reason: EventReason, message: &str) {
        if let Err(error) = self.cluster.record(self.event(subject, reason, message)).await {
            tracing::debug!("{error}");
        }
    }

    /// Says whether the Event was stored.
    pub async fn record(&mut self, reason: EventReason, message: &str) -> bool {
        let now = Instant::now();
        let refilled_at = self.refilled_at.entry(reason).or_insert(now);
        if refilled_at.saturating_duration_since(now) > REFILL * (reason.burst() - 1) {
            return false;
        }
        *refilled_at = (*refilled_at).max(now) + REFILL;

        let event = self.event(Subject::ConfigMap(&self.config_map), reason, message);
        let error = self.cluster.record(event).await.err();
        if let Some(error) = error.as_ref().filter(|_| !self.has_warned) {
            tracing::warn!("{error}");
        }
        self.has_warned = error.is_some();
        error.is_none()
    }
}
