//! Asks the API server about each right that the controller needs. A review stores nothing.

use super::{Check, Subject, Verdict};
use crate::{
    cluster::{Cluster, KubeError, request},
    controller::leader::LEASE_NAME,
};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::Api;

const READ: &[&str] = &["list", "watch"];
const READ_AND_WRITE: &[&str] = &["get", "list", "watch", "create", "patch"];

struct Right<'a> {
    verbs: &'a [&'a str],
    resource: &'a str,
    name: Option<&'a str>,
}

pub async fn examine(cluster: &Cluster, subject: &Subject<'_>, hints_exist: bool) -> Vec<Check> {
    let config_map = |verbs, name| Right { verbs, resource: "configmaps", name: Some(name) };
    let mut rights = vec![
        Right { verbs: READ, resource: "nodes", name: None },
        config_map(READ_AND_WRITE, subject.output_configmap),
        config_map(if hints_exist { READ } else { READ_AND_WRITE }, subject.hints_configmap),
        Right { verbs: READ_AND_WRITE, resource: "leases", name: Some(LEASE_NAME) },
        Right { verbs: &["create"], resource: "events", name: None },
    ];
    rights
        .extend(subject.settings.learns_from_failures().then(|| config_map(READ, subject.status_configmap)));
    futures::future::join_all(rights.iter().map(|right| check(cluster, subject.service_account, right))).await
}

async fn check(cluster: &Cluster, account: Option<&str>, right: &Right<'_>) -> Check {
    let name = format!(
        "rights on {}{}",
        right.resource,
        right.name.map(|name| format!("/{name}")).unwrap_or_default()
    );
    let who = account.map_or("this account".to_owned(), |account| format!("service account {account}"));
    let mut denied = Vec::new();
    for verb in right.verbs {
        let attributes = ResourceAttributes {
            verb: Some((*verb).to_owned()),
            group: (right.resource == "leases").then(|| "coordination.k8s.io".to_owned()),
            resource: Some(right.resource.to_owned()),
            name: right.name.map(str::to_owned),
            namespace: (right.resource != "nodes").then(|| cluster.namespace.clone()),
            ..Default::default()
        };
        match is_allowed(cluster, account, attributes).await {
            Ok(allowed) => denied.extend((!allowed).then_some(*verb)),
            Err(error) => return Verdict::NotRun.on(name, error),
        }
    }
    if denied.is_empty() {
        Verdict::Pass.on(name, format!("{who} may {}", right.verbs.join(", ")))
    } else {
        Verdict::Fail.on(
            name,
            format!(
                "{who} may not {}; grant that in a Role or ClusterRole, as the chart does",
                denied.join(", ")
            ),
        )
    }
}

async fn is_allowed(
    cluster: &Cluster,
    account: Option<&str>,
    attributes: ResourceAttributes,
) -> Result<bool, KubeError> {
    let (client, params, resource_attributes) =
        (cluster.client.clone(), Default::default(), Some(attributes));
    let status = match account {
        None => {
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            request("create selfsubjectaccessreviews", Api::all(client).create(&params, &review))
                .await?
                .status
        }
        Some(account) => {
            let namespace = &cluster.namespace;
            let groups = [
                "system:authenticated".to_owned(),
                "system:serviceaccounts".to_owned(),
                format!("system:serviceaccounts:{namespace}"),
            ];
            let user = Some(format!("system:serviceaccount:{namespace}:{account}"));
            let spec = SubjectAccessReviewSpec {
                resource_attributes,
                user,
                groups: Some(groups.into()),
                ..Default::default()
            };
            let review = SubjectAccessReview { spec, ..Default::default() };
            request("create subjectaccessreviews", Api::all(client).create(&params, &review)).await?.status
        }
    };
    Ok(status.is_some_and(|status| status.allowed))
}
