//! Creates the hints ConfigMap, empty, whenever it is absent. It is never written otherwise.

use crate::{
    cluster::{Access, Cluster},
    controller::overview::Overview,
    model::Source,
};
use std::time::Duration;

const PAUSE: Duration = Duration::from_secs(2);

pub async fn keep(overview: Overview, cluster: Cluster, name: String) {
    let mut last_error = None;
    loop {
        let _ = overview.role.clone().wait_for(|role| role.may_write()).await;
        overview.board.wait_until(|inputs| inputs.has_loaded(Source::Hints) && !inputs.hints_exist).await;
        if !overview.role().may_write() {
            continue;
        }
        let error = cluster.create_empty_config_map(Access::CreateHints, &name).await.err();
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
