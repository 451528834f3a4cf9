//! Kubernetes Events on the output ConfigMap, rate-limited for each reason.

use crate::{
    cluster::{Cluster, MANAGER, request},
    model::text::clipped,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Resource, api::ObjectMeta};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

const REFILL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventReason {
    TopTierChanged,
    HoldStarted,
    HoldEnded,
    InvalidHint,
    GroupWarning,
    SourceStale,
    PublishFailed,
}

impl EventReason {
    pub fn is_warning(self) -> bool {
        !matches!(self, Self::TopTierChanged | Self::HoldEnded)
    }

    /// How many may come at once. After that, one a minute.
    fn burst(self) -> u32 {
        if self == Self::TopTierChanged { 3 } else { 10 }
    }
}

pub struct Recorder {
    cluster: Cluster,
    config_map: String,
    identity: String,
    /// When each reason's allowance will be whole again.
    whole_at: BTreeMap<EventReason, Instant>,
    has_warned: bool,
}

impl Recorder {
    pub fn new(cluster: &Cluster, config_map: &str, identity: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            config_map: config_map.to_owned(),
            identity: identity.to_owned(),
            whole_at: BTreeMap::new(),
            has_warned: false,
        }
    }

    /// Says whether the Event was stored.
    pub async fn record(&mut self, reason: EventReason, message: &str) -> bool {
        let now = Instant::now();
        let whole_at = self.whole_at.entry(reason).or_insert(now);
        if whole_at.saturating_duration_since(now) > REFILL * (reason.burst() - 1) {
            return false;
        }
        *whole_at = (*whole_at).max(now) + REFILL;

        let right = format!("create events in {}", self.cluster.namespace);
        let event = self.event(reason, message, self.subject().await);
        let error = request(&right, self.cluster.namespaced::<Event>().create(&Default::default(), &event))
            .await
            .err();
        if let Some(error) = error.as_ref().filter(|_| !self.has_warned) {
            tracing::warn!("{error}");
        }
        self.has_warned = error.is_some();
        error.is_none()
    }

    /// `kubectl describe` finds an object's Events by its uid.
    async fn subject(&self) -> ObjectReference {
        let found =
            request("get configmaps", self.cluster.namespaced::<ConfigMap>().get_metadata(&self.config_map))
                .await;
        let named = ObjectMeta {
            name: Some(self.config_map.clone()),
            namespace: Some(self.cluster.namespace.clone()),
            ..Default::default()
        };
        ConfigMap { metadata: found.map_or(named, |found| found.metadata), ..Default::default() }
            .object_ref(&())
    }

    fn event(&self, reason: EventReason, message: &str, involved_object: ObjectReference) -> Event {
        let now = Some(Time(Timestamp::now()));
        Event {
            metadata: ObjectMeta { generate_name: Some(format!("{MANAGER}-")), ..Default::default() },
            involved_object,
            type_: Some(if reason.is_warning() { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(format!("{reason:?}")),
            message: Some(clipped(message, 900).into_owned()),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            source: Some(EventSource { component: Some(MANAGER.to_owned()), host: None }),
            reporting_component: Some(MANAGER.to_owned()),
            reporting_instance: Some(self.identity.clone()),
            ..Default::default()
        }
    }
}
