//! Read-only checks of everything that the controller depends on, each with its fix.

mod accelerators;
mod autoscaler;
mod autoscaler_flags;
mod aws;
mod config_maps;
mod moves;
mod permissions;
mod scale_down;
mod unseen_taints;

pub use moves::left_by_moves;

use crate::{
    aws::{Aws, AwsError},
    cluster::{Cluster, ConfigMap},
    model::{Install, MoveSettings, Settings, ShortNames, TagFilter},
    sources::{advisor::Location, price_file::PriceFile},
};
use std::fmt::Display;

/// What is examined. A connection that could not be made is itself a finding.
pub struct Subject<'a> {
    pub aws: Result<Aws, AwsError>,
    pub cluster: Result<Cluster, String>,
    pub output: Result<Option<ConfigMap>, String>,
    pub output_configmap: &'a str,
    pub hints_configmap: &'a str,
    pub status_configmap: &'a str,
    pub journal_configmap: &'a str,
    pub tags: Result<TagFilter, &'a str>,
    pub settings: Settings,
    pub watch_pods: bool,
    pub is_dry_run: bool,
    pub moves: MoveSettings,
    pub advisor: &'a Location,
    pub on_demand_prices: Option<&'a PriceFile>,
    pub service_account: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    Warn,
    Fail,
    NotRun,
}

#[derive(Debug)]
pub struct Check {
    pub verdict: Verdict,
    pub name: String,
    pub detail: String,
}

impl Verdict {
    fn on(self, name: impl Display, detail: impl Display) -> Check {
        let prefix = if self == Self::NotRun { "not checked: " } else { "" };
        Check { verdict: self, name: name.to_string(), detail: format!("{prefix}{detail}") }
    }
}

pub async fn examine(subject: Subject<'_>) -> Vec<Check> {
    let (mut checks, groups) = aws::examine(&subject).await;
    let reached = match &subject.cluster {
        Ok(cluster) => cluster.version().await.map(|version| (cluster, version)).map_err(|e| e.to_string()),
        Err(why) => Err(why.clone()),
    };
    match reached {
        Err(why) => {
            checks.push(Verdict::Fail.on("Kubernetes", why));
            checks.push(
                Verdict::NotRun.on("permissions, ConfigMaps and the autoscaler", "they need Kubernetes"),
            );
        }
        Ok((cluster, version)) => {
            checks.push(
                Verdict::Pass.on("Kubernetes", format!("{}, namespace {}", version, cluster.namespace)),
            );
            let hints = cluster.config_map(subject.hints_configmap).await;
            checks.extend(permissions::examine(cluster, &subject, matches!(hints, Ok(Some(_)))).await);
            checks.extend([
                config_maps::hints(hints, groups.as_deref()),
                config_maps::other_writers(&subject.output, subject.is_dry_run),
            ]);
            checks.extend(config_maps::journal(
                cluster.config_map(subject.journal_configmap).await,
                &subject.output,
            ));
            checks.extend(
                moves::examine(
                    cluster,
                    &subject.moves,
                    &Install::of(&cluster.namespace, subject.output_configmap),
                )
                .await,
            );
            checks.extend(autoscaler::examine(cluster, &subject, groups.as_deref()).await);
            if let (Ok(aws), Some(groups)) = (&subject.aws, &groups) {
                checks.extend(accelerators::taints(aws, cluster, groups).await);
                checks.extend(unseen_taints::examine(aws, groups).await);
            }
        }
    }
    let names = ShortNames::new(groups.as_deref().unwrap_or_default());
    checks.iter_mut().for_each(|check| check.detail = names.within(&check.detail));
    checks
}
