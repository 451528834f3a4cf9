//! How far a waiting pod keeps from the other replicas of its workload, which decides how many new nodes they need.

use super::{Meta, slim::digest};
use crate::model::{HOSTNAME_LABEL, LabelSelector, Labels, PodRules, Spacing, Topology, ZONE_LABEL};

/// The strictest of its rules that count the pod itself. Rules about other workloads add no nodes.
pub(super) fn of(rules: &PodRules, metadata: &Meta) -> Option<Spacing> {
    let labels: Labels = metadata.labels().collect();
    let among_replicas = |selector: Option<&LabelSelector>, over, most| {
        let selector = selector.filter(|selector| selector.selects(&labels))?;
        Some(Spacing {
            id: digest(&format!("{} {selector:?}", metadata.namespace())),
            over,
            most,
            is_also_over_zones: false,
        })
    };
    let ports = rules.host_ports.iter().map(|port| Spacing {
        id: digest(&format!("{} {}", port.port, port.protocol)),
        over: Topology::Nodes,
        most: 1,
        is_also_over_zones: false,
    });
    // Pods that may not share a zone or a rack cannot share a node either.
    let anti_affinity = rules
        .anti_affinity
        .iter()
        .filter_map(|term| among_replicas(term.selector.as_ref(), Topology::Nodes, 1));
    let spread = rules.spread.iter().filter_map(|constraint| {
        let over = match &*constraint.topology_key {
            HOSTNAME_LABEL => Topology::Nodes,
            ZONE_LABEL => Topology::Zones,
            _ => return None,
        };
        among_replicas(constraint.selector.as_ref(), over, constraint.max_skew.try_into().ok()?)
    });
    let has_zone_spread = spread.clone().any(|spacing| spacing.over == Topology::Zones);
    let strictest =
        ports.chain(anti_affinity).chain(spread).min_by_key(|spacing| (spacing.over, spacing.most))?;
    Some(Spacing { is_also_over_zones: has_zone_spread && strictest.over == Topology::Nodes, ..strictest })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::pod::PodObject;
    use serde_json::json;

    #[test]
    fn anti_affinity_is_stricter_than_a_zone_spread_but_does_not_hide_it() {
        let own = json!({"matchLabels": {"app": "checkout"}});
        let term = json!({"topologyKey": HOSTNAME_LABEL, "labelSelector": own});
        let spacing = |when: &str| {
            let spec = json!({
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
                "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": when, "labelSelector": own}],
            });
            let pod = json!({"metadata": {"labels": own["matchLabels"]}, "spec": spec}).to_string();
            let pod: PodObject = serde_json::from_str(&pod).unwrap();
            of(&pod.spec.rules(&pod.metadata), &pod.metadata).map(|one| (one.over, one.is_also_over_zones))
        };
        assert_eq!(spacing("DoNotSchedule"), Some((Topology::Nodes, true)));
        assert_eq!(spacing("ScheduleAnyway"), Some((Topology::Nodes, false)));
    }
}
