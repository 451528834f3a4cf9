//! The new groups as an eksctl `ClusterConfig`.

use super::COPY_THE_REST;
use crate::{
    model::{text::quoted, *},
    recommendation::{NewGroup, Recommendation},
};

fn list<T: ToString>(items: &[T]) -> String {
    Vec::from_iter(items.iter().map(|item| quoted(&item.to_string()))).join(", ")
}

fn map<K: AsRef<str>, V: AsRef<str>>(name: &str, entries: impl IntoIterator<Item = (K, V)>) -> String {
    let lines = String::from_iter(
        entries
            .into_iter()
            .map(|(key, value)| format!("      {}: {}\n", quoted(key.as_ref()), quoted(value.as_ref()))),
    );
    if lines.is_empty() { lines } else { format!("    {name}:\n{lines}") }
}

fn group(group: &NewGroup) -> String {
    let NewGroup { is_spot, min_size, max_size, nodes, .. } = group;
    let image =
        if nodes.os == Some(Os::Windows) { "WindowsServer2022CoreContainer" } else { "AmazonLinux2023" };
    let disk = nodes.disk_bytes.map(|bytes| format!("    volumeSize: {}\n", disk_gib_for(bytes)));
    let taint = |one: &Taint| {
        format!(
            "      - {{key: {}, value: {}, effect: {}}}\n",
            quoted(&one.key),
            quoted(&one.value),
            one.effect
        )
    };
    let taints = (!nodes.taints.is_empty())
        .then(|| format!("    taints:\n{}", String::from_iter(nodes.taints.iter().map(taint))));
    format!(
        "  - name: {}
    spot: {is_spot}
    instanceTypes: [{}]
    availabilityZones: [{}]
    privateNetworking: true
    amiFamily: {image}
    minSize: {min_size}
    desiredCapacity: {min_size}
    maxSize: {max_size}
{}{}{}{}    propagateASGTags: true
",
        quoted(&group.name),
        list(&group.types),
        list(&group.zones),
        disk.unwrap_or_default(),
        map("labels", &nodes.labels),
        taints.unwrap_or_default(),
        map("tags", group.tags()),
    )
}

pub fn config(recommendation: &Recommendation) -> String {
    let groups = String::from_iter(recommendation.new_groups.iter().map(group));
    format!(
        "# Apply with: eksctl create nodegroup -f FILE
# {COPY_THE_REST}
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: {}
  region: {}
managedNodeGroups:{}{groups}",
        quoted(recommendation.cluster_name.as_deref().unwrap_or("CLUSTER")),
        quoted(&recommendation.region),
        if groups.is_empty() { " [] # No new group is recommended.\n" } else { "\n" },
    )
}
