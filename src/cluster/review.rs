//! Asks the API server whether an account has a permission. A review stores nothing.

use super::{Access, Cluster, KubeError, Permission, request};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::Api;

impl Cluster {
    /// Whether the caller has every verb of a permission that names no ConfigMap.
    pub async fn grants(&self, access: Access, namespace: &str) -> Result<bool, KubeError> {
        let permission = access.permission(namespace, None);
        for verb in permission.verbs {
            if !self.allows(None, verb, &permission).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Asks about a service account of the namespace or, with none, about the caller.
    pub async fn allows(
        &self,
        account: Option<&str>,
        verb: &str,
        permission: &Permission,
    ) -> Result<bool, KubeError> {
        let resource_attributes = Some(ResourceAttributes {
            verb: Some(verb.to_owned()),
            group: Some(permission.api_group.to_owned()),
            resource: permission.resource.split('/').next().map(str::to_owned),
            subresource: permission.resource.split('/').nth(1).map(str::to_owned),
            name: permission.name.clone(),
            namespace: permission.namespace.clone(),
            ..Default::default()
        });
        let (client, params) = (self.client.clone(), Default::default());
        let to_create = |resource| Permission::cluster_wide(&["create"], "authorization.k8s.io", resource);
        let status = match account {
            None => {
                let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
                let review = SelfSubjectAccessReview { spec, ..Default::default() };
                request(&to_create("selfsubjectaccessreviews"), Api::all(client).create(&params, &review))
                    .await?
                    .status
            }
            Some(account) => {
                let namespace = &self.namespace;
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
                request(&to_create("subjectaccessreviews"), Api::all(client).create(&params, &review))
                    .await?
                    .status
            }
        };
        Ok(status.is_some_and(|status| status.allowed))
    }
}
