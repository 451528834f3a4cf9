//! How many extra pods each Deployment allows, and what would keep a namespace from starting one.

use super::{
    Cluster, KubeError, Meta, Slim,
    budget::pods_among,
    error::unless_denied,
    objects::{self, Scope},
    selectors::Selector,
};
use crate::model::{
    LabelSelector, Replicas, Requirement, Resources, TEMPLATE_HASH_LABEL, Workload, quantity,
};
use foldhash::HashMap;
use k8s_openapi::api::apps::v1::DeploymentStrategy;
use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;
use std::collections::BTreeMap;

const UNLIMITED: Resources = Resources {
    millicpu: f64::INFINITY,
    memory_bytes: f64::INFINITY,
    accelerators: f64::INFINITY,
    pods: f64::INFINITY,
};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct DeploymentSpec {
    replicas: u32,
    strategy: DeploymentStrategy,
    template: Template,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Meta,
}

/// That of a Service or a ReplicationController.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct SelectsByLabels {
    selector: BTreeMap<SmolStr, SmolStr>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Selects {
    selector: Selector,
}

impl SelectsByLabels {
    /// Whatever the revision.
    fn selector(&self) -> LabelSelector {
        let others = self.selector.iter().filter(|(key, _)| *key != TEMPLATE_HASH_LABEL);
        LabelSelector(others.map(|(key, value)| Requirement::equals(key, value)).collect())
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    scopes: Vec<IgnoredAny>,
    scope_selector: Option<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    hard: BTreeMap<String, String>,
    used: BTreeMap<String, String>,
}

impl DeploymentSpec {
    fn max_surge(&self) -> u32 {
        let most = self.strategy.rolling_update.as_ref().and_then(|rolling| rolling.max_surge.as_ref());
        most.map_or(0, |most| pods_among(most, self.replicas))
    }
}

impl QuotaStatus {
    fn lower(&self, left: &mut Resources) {
        for (name, hard) in &self.hard {
            let used = self.used.get(name).and_then(|used| quantity::parse(used));
            let Some(free) = quantity::parse(hard).zip(used).map(|(hard, used)| hard - used) else {
                continue;
            };
            match name.strip_prefix("requests.").unwrap_or(name) {
                "pods" | "count/pods" => left.pods = left.pods.min(free),
                "cpu" => left.millicpu = left.millicpu.min((free * 1000.0).round()),
                "memory" => left.memory_bytes = left.memory_bytes.min(free),
                // A pod's limits are not read, so such a quota counts only once it is used up.
                "limits.cpu" | "limits.memory" if free < 0.0 => left.pods = -1.0,
                "limits.cpu" | "limits.memory" if free == 0.0 => left.pods = left.pods.min(0.0),
                _ => {}
            }
        }
    }
}

impl Cluster {
    /// By namespace: the selectors of the pods that must not leave their ReplicaSets. Such a pod would also leave a
    /// Service that selects on the ReplicaSet's label, and another controller that selects it would adopt and delete it.
    async fn selectors_against_a_surge(&self) -> Result<HashMap<SmolStr, Vec<LabelSelector>>, KubeError> {
        let mut all = HashMap::<SmolStr, Vec<_>>::default();
        let mut add =
            |metadata: Meta, selector| all.entry(metadata.namespace().into()).or_default().push(selector);
        for collection in [objects::SERVICES, objects::REPLICATION_CONTROLLERS] {
            let add = |Slim { metadata, spec, .. }: Slim<SelectsByLabels>| {
                if collection != objects::SERVICES || spec.selector.contains_key(TEMPLATE_HASH_LABEL) {
                    add(metadata, spec.selector());
                }
            };
            unless_denied(objects::list(self, collection, add).await)?;
        }
        let of_no_deployment = Scope::WithoutLabel(TEMPLATE_HASH_LABEL);
        for (collection, scope) in
            [(objects::DAEMON_SETS, Scope::All), (objects::REPLICA_SETS, of_no_deployment)]
        {
            let add = |Slim { metadata, spec, .. }: Slim<Selects>| add(metadata, spec.selector.slim());
            unless_denied(objects::list_in(self, collection, scope, add).await)?;
        }
        Ok(all)
    }

    pub(super) async fn add_max_surge(&self, all: &mut HashMap<Workload, Replicas>) -> Result<(), KubeError> {
        let against = self.selectors_against_a_surge().await?;
        let add = |Slim { metadata, spec, .. }: Slim<DeploymentSpec>| {
            let mut near = against.get(metadata.namespace()).into_iter().flatten();
            let workload = Workload::new(metadata.namespace(), "Deployment", metadata.name());
            if let Some(replicas) = all.get_mut(&workload)
                && !near.any(|selector| selector.selects(&spec.template.metadata.labels().collect()))
            {
                replicas.max_surge = spec.max_surge();
            }
        };
        unless_denied(objects::list(self, objects::DEPLOYMENTS, add).await)
    }

    /// Quotas with a scope are left out, since they cover only some pods.
    pub(super) async fn quota_left(&self) -> Result<HashMap<SmolStr, Resources>, KubeError> {
        let mut all = HashMap::default();
        let add = |Slim { metadata, spec, status }: Slim<QuotaSpec, QuotaStatus>| {
            if spec.scopes.is_empty() && spec.scope_selector.is_none() {
                status.lower(all.entry(metadata.namespace().into()).or_insert(UNLIMITED));
            }
        };
        unless_denied(objects::list(self, objects::QUOTAS, add).await)?;
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    #[test]
    fn a_share_of_the_replicas_is_rounded_up_and_recreate_allows_no_surge() {
        let rolling = |most| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": most}});
        for (replicas, strategy, expected) in [
            (1, rolling(json!("25%")), 1),
            (9, rolling(json!("25%")), 3),
            (9, rolling(json!(2)), 2),
            (9, rolling(json!("0%")), 0),
            (9, json!({"type": "Recreate"}), 0),
        ] {
            let spec: DeploymentSpec =
                from_value(json!({"replicas": replicas, "strategy": strategy})).unwrap();
            assert_eq!(spec.max_surge(), expected, "{strategy}");
        }
    }

    #[test]
    fn a_quota_leaves_its_hard_limit_less_what_is_used() {
        let left = |hard, used| {
            let mut left = UNLIMITED;
            from_value::<QuotaStatus>(json!({"hard": hard, "used": used})).unwrap().lower(&mut left);
            (left.millicpu, left.pods)
        };
        let (cpu, limits) =
            (|amount| json!({"requests.cpu": amount}), |amount| json!({"limits.cpu": amount}));
        assert_eq!(left(cpu("2"), cpu("1700m")), (300.0, f64::INFINITY));
        assert_eq!(left(json!({"pods": "1"}), json!({"pods": "2"})).1, -1.0);
        assert_eq!([left(limits("2"), limits("2")).1, left(limits("2"), limits("3")).1], [0.0, -1.0]);
    }
}
