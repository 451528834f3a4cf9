//! Stores a Kubernetes Event about a ConfigMap.

use super::{Access, Cluster, KubeError, MANAGER, request};
use crate::model::text::clipped;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as api, ConfigMap, EventSource},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Resource, api::ObjectMeta};

pub struct Event<'a> {
    pub config_map: &'a str,
    pub reporter: &'a str,
    pub reason: &'a str,
    pub is_warning: bool,
    pub message: &'a str,
}

impl Cluster {
    pub async fn record(&self, event: Event<'_>) -> Result<(), KubeError> {
        let permission = Access::CreateEvents.permission(&self.namespace, None);
        // `kubectl describe` finds an object's Events by its uid, so that is read where it can be.
        let found = request(&permission, self.namespaced::<ConfigMap>().get_metadata(event.config_map)).await;
        let named = ObjectMeta {
            name: Some(event.config_map.to_owned()),
            namespace: Some(self.namespace.clone()),
            ..Default::default()
        };
        let subject =
            ConfigMap { metadata: found.map_or(named, |found| found.metadata), ..Default::default() };
        let now = Some(Time(Timestamp::now()));
        let object = api::Event {
            metadata: ObjectMeta { generate_name: Some(format!("{MANAGER}-")), ..Default::default() },
            involved_object: subject.object_ref(&()),
            type_: Some(if event.is_warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason.to_owned()),
            message: Some(clipped(event.message, 900).into_owned()),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            source: Some(EventSource { component: Some(MANAGER.to_owned()), host: None }),
            reporting_component: Some(MANAGER.to_owned()),
            reporting_instance: Some(event.reporter.to_owned()),
            ..Default::default()
        };
        request(&permission, self.namespaced().create(&Default::default(), &object)).await.map(drop)
    }
}
