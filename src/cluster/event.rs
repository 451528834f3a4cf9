//! Stores a Kubernetes Event about a ConfigMap, a node or a workload.

use super::{Access, Cluster, KubeError, MANAGER, objects, request};
use crate::model::{NodeName, Workload, text::clipped};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as api, ConfigMap, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Api, api::ObjectMeta};

pub struct Event<'a> {
    pub subject: Subject<'a>,
    pub reporter: &'a str,
    pub reason: &'a str,
    pub is_warning: bool,
    pub message: &'a str,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    ConfigMap(&'a str),
    Node(&'a NodeName),
    Workload(&'a Workload),
}

impl Cluster {
    /// `kubectl describe` finds an object's Events by its uid, so that is read where it can be.
    async fn reference_to(&self, subject: Subject<'_>) -> ObjectReference {
        let (api_version, kind, namespace, name, uid) = match subject {
            Subject::ConfigMap(name) => {
                let permission = Access::WriteOutput.permission(&self.namespace, Some(name));
                let found = request(&permission, self.namespaced::<ConfigMap>().get_metadata(name)).await;
                (
                    Some("v1"),
                    "ConfigMap",
                    Some(&self.namespace),
                    name,
                    found.ok().and_then(|one| one.metadata.uid),
                )
            }
            // As the kubelet does it.
            Subject::Node(name) => (Some("v1"), "Node", None, &**name, Some(name.to_string())),
            Subject::Workload(Workload { namespace, kind, name }) => {
                let collection = match &**kind {
                    "Deployment" => Some(objects::DEPLOYMENTS),
                    "StatefulSet" => Some(objects::STATEFUL_SETS),
                    "ReplicaSet" => Some(objects::REPLICA_SETS),
                    _ => None,
                };
                let mut uid = None;
                if let Some(collection) = collection {
                    let found = objects::named::<objects::Named>(self, collection, namespace, name).await;
                    uid = found.ok().flatten().map(|one| one.metadata.uid().to_owned());
                }
                (collection.map(|(api_version, _)| api_version), &**kind, Some(namespace), &**name, uid)
            }
        };
        ObjectReference {
            api_version: api_version.map(str::to_owned),
            kind: Some(kind.to_owned()),
            namespace: namespace.cloned(),
            name: Some(name.to_owned()),
            uid,
            ..ObjectReference::default()
        }
    }

    pub async fn record(&self, event: Event<'_>) -> Result<(), KubeError> {
        let access = match event.subject {
            Subject::ConfigMap(_) => Access::CreateEvents,
            Subject::Node(_) | Subject::Workload(_) => Access::CreateEventsAnywhere,
        };
        let subject = self.reference_to(event.subject).await;
        let events = Api::namespaced(self.client.clone(), subject.namespace.as_deref().unwrap_or("default"));
        let now = Some(Time(Timestamp::now()));
        let object = api::Event {
            metadata: ObjectMeta { generate_name: Some(format!("{MANAGER}-")), ..Default::default() },
            involved_object: subject,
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
        request(&access.permission(&self.namespace, None), events.create(&Default::default(), &object))
            .await
            .map(drop)
    }
}
