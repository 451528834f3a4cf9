//! The one list of what the controller may do in Kubernetes.
//!
//! Error messages and `doctor` read it, and `make generated` writes the chart's copy from it.

use std::fmt;

pub const LEASE_NAME: &str = "cluster-autoscaler-priority-helper-leader-lease";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    WatchNodes,
    WatchOutput,
    WriteOutput,
    WatchHints,
    CreateHints,
    HoldLease,
    CreateEvents,
    WatchStatus,
    WatchPods,
    KeepJournal,
    CordonNodes,
    EvictPods,
    ListBudgets,
    ListVolumes,
    ListReplicaSets,
    ListStatefulSets,
    ListDeployments,
    ListNamespaces,
    ListCsiNodes,
    ListDaemonSets,
    ListQuotas,
    ListServices,
    ListReplicationControllers,
    IsolatePods,
    CreateEventsAnywhere,
    KeepPlaceholders,
}

/// A ConfigMap's target prints as the flag that names it.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Target {
    Nodes,
    OutputConfigmap,
    HintsConfigmap,
    StatusConfigmap,
    JournalConfigmap,
    Lease,
    Events,
    Pods,
    Evictions,
    Budgets,
    Volumes,
    ReplicaSets,
    StatefulSets,
    Deployments,
    Namespaces,
    CsiNodes,
    DaemonSets,
    Quotas,
    Services,
    ReplicationControllers,
    EventsAnywhere,
    Placeholders,
}

impl Access {
    /// The chart grants these only where moves are turned on.
    pub const FOR_MOVES: [Self; 15] = [
        Self::CordonNodes,
        Self::EvictPods,
        Self::ListBudgets,
        Self::ListReplicaSets,
        Self::ListStatefulSets,
        Self::ListDeployments,
        Self::ListNamespaces,
        Self::ListCsiNodes,
        Self::ListDaemonSets,
        Self::ListQuotas,
        Self::ListServices,
        Self::ListReplicationControllers,
        Self::IsolatePods,
        Self::CreateEventsAnywhere,
        Self::KeepPlaceholders,
    ];

    /// Without the lists, a move could not tell whether a pod would go on serving outside its ReplicaSet.
    pub const FOR_A_SURGE: [Self; 4] =
        [Self::IsolatePods, Self::ListServices, Self::ListDaemonSets, Self::ListReplicationControllers];

    /// For a permission without which moves still work: what they then cannot do.
    pub fn optional_for(self) -> Option<&'static str> {
        match self {
            Self::ListReplicaSets | Self::ListStatefulSets => {
                Some("see that a workload is short of its replicas")
            }
            Self::ListDeployments => Some("read the autoscaler's flags, or start a replacement first"),
            _ if Self::FOR_A_SURGE.contains(&self) => Some("start a replacement first"),
            Self::ListQuotas => Some("see that a ResourceQuota would refuse a replacement"),
            Self::CreateEventsAnywhere => Some("put Events on nodes and workloads"),
            Self::ListNamespaces => Some("check an affinity that selects namespaces by their labels"),
            Self::ListCsiNodes => Some("check how many volumes a node can attach"),
            _ => None,
        }
    }

    pub fn rule(self) -> (&'static [&'static str], Target) {
        const WATCH: &[&str] = &["list", "watch"];
        // Objects are created by server-side apply, because only then can RBAC limit `create` to a name.
        const WRITE: &[&str] = &["get", "create", "patch"];
        match self {
            Self::WatchNodes => (WATCH, Target::Nodes),
            Self::WatchPods => (WATCH, Target::Pods),
            Self::WatchOutput => (WATCH, Target::OutputConfigmap),
            Self::WriteOutput => (WRITE, Target::OutputConfigmap),
            Self::WatchHints => (WATCH, Target::HintsConfigmap),
            Self::CreateHints => (WRITE, Target::HintsConfigmap),
            Self::KeepJournal => (WRITE, Target::JournalConfigmap),
            Self::CordonNodes => (&["get", "patch"], Target::Nodes),
            Self::EvictPods => (&["create"], Target::Evictions),
            Self::ListBudgets => (&["list"], Target::Budgets),
            Self::ListVolumes => (&["list"], Target::Volumes),
            Self::ListReplicaSets => (&["list"], Target::ReplicaSets),
            Self::ListStatefulSets => (&["list"], Target::StatefulSets),
            Self::ListDeployments => (&["list"], Target::Deployments),
            Self::ListDaemonSets => (&["list"], Target::DaemonSets),
            Self::ListQuotas => (&["list"], Target::Quotas),
            Self::ListServices => (&["list"], Target::Services),
            Self::ListReplicationControllers => (&["list"], Target::ReplicationControllers),
            Self::IsolatePods => (&["patch"], Target::Pods),
            Self::CreateEventsAnywhere => (&["create"], Target::EventsAnywhere),
            Self::ListNamespaces => (&["list"], Target::Namespaces),
            Self::ListCsiNodes => (&["list"], Target::CsiNodes),
            Self::KeepPlaceholders => (&["list", "create", "delete"], Target::Placeholders),
            Self::HoldLease => (&["get", "list", "watch", "create", "patch"], Target::Lease),
            Self::CreateEvents => (&["create"], Target::Events),
            Self::WatchStatus => (WATCH, Target::StatusConfigmap),
        }
    }

    /// For placeholders, `namespace` is theirs. `config_map` is the target's name, if the target is a ConfigMap.
    pub fn permission(self, namespace: &str, config_map: Option<&str>) -> Permission {
        let (verbs, target) = self.rule();
        let of = |api_group, resource| Permission::cluster_wide(verbs, api_group, resource);
        match target {
            Target::Nodes => of("", "nodes"),
            Target::Pods => of("", "pods"),
            Target::Evictions => of("", "pods/eviction"),
            Target::Budgets => of("policy", "poddisruptionbudgets"),
            Target::Volumes => of("", "persistentvolumes"),
            Target::ReplicaSets => of("apps", "replicasets"),
            Target::StatefulSets => of("apps", "statefulsets"),
            Target::Deployments => of("apps", "deployments"),
            Target::Namespaces => of("", "namespaces"),
            Target::CsiNodes => of("storage.k8s.io", "csinodes"),
            Target::DaemonSets => of("apps", "daemonsets"),
            Target::Quotas => of("", "resourcequotas"),
            Target::Services => of("", "services"),
            Target::ReplicationControllers => of("", "replicationcontrollers"),
            Target::EventsAnywhere => of("", "events"),
            Target::Placeholders => of("", "pods").within(namespace, None),
            Target::Events => of("", "events").within(namespace, None),
            Target::Lease => of("coordination.k8s.io", "leases").within(namespace, Some(LEASE_NAME)),
            Target::OutputConfigmap
            | Target::HintsConfigmap
            | Target::StatusConfigmap
            | Target::JournalConfigmap => of("", "configmaps").within(namespace, config_map),
        }
    }
}

/// Prints as in "list and watch configmaps named a in b".
#[derive(Clone, Debug, PartialEq)]
pub struct Permission {
    pub verbs: &'static [&'static str],
    pub api_group: &'static str,
    pub resource: &'static str,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Permission {
    pub fn cluster_wide(
        verbs: &'static [&'static str],
        api_group: &'static str,
        resource: &'static str,
    ) -> Self {
        Self { verbs, api_group, resource, namespace: None, name: None }
    }

    pub(super) fn within(self, namespace: &str, name: Option<&str>) -> Self {
        Self { namespace: Some(namespace.to_owned()), name: name.map(str::to_owned), ..self }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verbs {
            [first @ .., last] if !first.is_empty() => write!(f, "{} and {last}", first.join(", ")),
            verbs => f.write_str(&verbs.concat()),
        }?;
        write!(f, " {}", self.resource)?;
        // Without its group, the metrics API's `pods` would read as the core one.
        if self.namespace.is_none() && !self.api_group.is_empty() {
            write!(f, ".{}", self.api_group)?;
        }
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use strum::VariantArray;

    #[test]
    fn the_charts_permissions_file_is_up_to_date() {
        let line = |access: &Access| {
            let Permission { verbs, api_group, resource, namespace, name } = access.permission("", None);
            let name_flag = (resource == "configmaps").then(|| access.rule().1.to_string());
            let entry = json!({
                "access": access.to_string(), "namespaced": namespace.is_some(), "forMoves": Access::FOR_MOVES.contains(access), "apiGroup": api_group,
                "resource": resource, "name": name, "nameFlag": name_flag, "verbs": verbs,
            });
            format!("- {entry}\n")
        };
        let lines: String = Access::VARIANTS.iter().map(line).collect();
        let expected = format!("# Made from src/cluster/permission.rs by `make generated`.\n{lines}");
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/ca-priority-helper/files/permissions.yaml");
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == expected, "run `make generated`");
    }
}
