//! Creates the hints ConfigMap, empty, whenever it is absent. It is never written otherwise.

use crate::{
    cluster::{Cluster, MANAGER, request},
    controller::overview::Overview,
    model::Source,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use std::time::Duration;

const PAUSE: Duration = Duration::from_secs(2);

pub async fn keep(overview: Overview, cluster: Cluster, name: String) {
    let right = format!("create and patch configmaps named {name} in {}", cluster.namespace);
    // Applying no fields takes nothing from a user who creates it at the same moment.
    let empty = Patch::Apply(
        serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}),
    );
    let mut last_error = None;
    loop {
        let _ = overview.role.subscribe().wait_for(|role| role.may_write()).await;
        overview.board.wait_until(|inputs| inputs.has_loaded(Source::Hints) && !inputs.hints_exist).await;
        if !overview.role().may_write() {
            continue;
        }
        let error = request(
            &right,
            cluster.namespaced::<ConfigMap>().patch(&name, &PatchParams::apply(MANAGER), &empty),
        )
        .await
        .err();
        match &error {
            None => tracing::info!("created the empty hints ConfigMap {name}"),
            Some(error) if last_error.as_ref() != Some(error) => {
                tracing::warn!("{error}; ranking without hints meanwhile")
            }
            Some(_) => {}
        }
        tokio::time::sleep(if error.is_some() { PAUSE * 15 } else { PAUSE }).await;
        last_error = error;
    }
}
