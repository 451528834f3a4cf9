//! The settings of the controller that runs in the cluster, which commands take as their defaults.

use super::{Cli, flags::Shared};
use crate::{
    cluster::{self, Cluster, ConfigMap, Deployment},
    model::Settings,
    ranking::record::Discovery,
    sources::{self, file},
};
use clap::FromArgMatches;

#[derive(Clone)]
pub struct Running {
    pub settings: Settings,
    pub discovery: Discovery,
    pub is_dry_run: bool,
}

impl Running {
    /// A controller that writes leaves its settings on the ConfigMap. A dry run writes nothing, so its
    /// settings are read from its Deployment. Where both run, the one that writes counts.
    pub async fn find(cluster: &Cluster, flags: &Shared, output: Option<&ConfigMap>) -> Option<Self> {
        let stored = output.and_then(sources::record_of).map(|record| Self {
            settings: record.settings,
            discovery: record.discovery,
            is_dry_run: false,
        });
        let near = [
            Some(cluster.namespace.clone()),
            cluster::pod_namespace().filter(|own| *own != cluster.namespace),
        ];
        for namespace in near.into_iter().flatten().map(Some).chain(stored.is_none().then_some(None)) {
            // An account that may not list Deployments still gets the stored settings.
            let deployments = cluster.deployments(namespace.as_deref()).await.unwrap_or_default();
            let deployed =
                deployments.iter().filter_map(|deployment| Self::deployed(deployment, cluster, flags));
            match deployed.min_by_key(|running| running.is_dry_run) {
                Some(running) if running.is_dry_run => return Some(running),
                // The annotation is as old as the last write, and the flags of the return do not cause one.
                Some(running) => {
                    return Some(Self {
                        settings: stored.map_or(running.settings, |stored| stored.settings),
                        ..running
                    });
                }
                None => {}
            }
        }
        stored
    }

    fn deployed(deployment: &Deployment, cluster: &Cluster, flags: &Shared) -> Option<Self> {
        let is_ours =
            |words: &&Vec<String>| words.iter().any(|word| word.starts_with("--auto-discover-asg-by-tags"));
        let words = deployment
            .containers
            .iter()
            .map(|container| &container.words)
            .find(is_ours)
            .filter(|_| deployment.replicas > 0)?;
        let args = words.iter().skip_while(|word| !word.starts_with("--")).map(String::as_str);
        let parsed = super::command().try_get_matches_from([env!("CARGO_PKG_NAME")].into_iter().chain(args));
        let report = |error: clap::Error| tracing::warn!(target: file::LOG_TARGET, "the flags of Deployment {} cannot be read ({}), so they are not used", deployment.name, error.kind());
        let Cli { shared, controller, .. } =
            parsed.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(report).ok()?;
        let is_same_target = *shared.namespace.as_ref().unwrap_or(&deployment.namespace) == cluster.namespace
            && shared.output_configmap == flags.output_configmap;
        let discovery = shared.discovery(None).filter(|_| is_same_target)?;
        Some(Self {
            settings: shared.scoring.over(&Settings::default()),
            discovery,
            is_dry_run: controller.dry_run,
        })
    }
}
