//! The new groups as an eksctl `ClusterConfig`.

use super::files::{comment, heading, left_out, sizes_to_come, with_mark};
use crate::{
    model::{text::quoted, *},
    recommendation::{NewGroup, Recommendation},
};
use serde_json::{Value, json};

const HEAD: [&str; 2] = [
    "Copies of EKS managed node groups, by ca-priority-helper recommend. Make each one when you reach its step, \
     since earlier steps keep some pods off the new nodes: eksctl create nodegroup -f FILE --include NAME",
    "A copy uses the launch template of its original. Do not delete an original that owns its template while the copy needs that.",
];
/// eksctl refuses a list of public or of private subnets that has fewer.
const FEWEST_SUBNETS: usize = 2;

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

/// The `amiFamily` from which eksctl derives that image type, on instances without accelerators.
fn family(image: &ImageType) -> Option<String> {
    let name = image.replace("ARM_64", "x86_64");
    Some(match Vec::from_iter(name.split('_'))[..] {
        ["AL2023", "x86", "64", "STANDARD"] => "AmazonLinux2023".to_owned(),
        ["AL2", "x86", "64"] => "AmazonLinux2".to_owned(),
        ["BOTTLEROCKET", "x86", "64"] => "Bottlerocket".to_owned(),
        ["BOTTLEROCKET", "x86", "64", "FIPS"] => "BottlerocketFips".to_owned(),
        ["WINDOWS", "CORE", year, "x86", "64"] => format!("WindowsServer{year}CoreContainer"),
        ["WINDOWS", "FULL", year, "x86", "64"] => format!("WindowsServer{year}FullContainer"),
        _ => return None,
    })
}

/// eksctl takes one inline policy. The ids of statements are left out, since two policies may use the same one.
fn as_one_policy(role: &Role) -> Option<Value> {
    let of = |document: &Value| match document.get("Statement") {
        Some(Value::Array(all)) => all.clone(),
        one => Vec::from_iter(one.cloned()),
    };
    let mut statements = Vec::from_iter(role.inline_policies.values().flat_map(of));
    statements.iter_mut().filter_map(Value::as_object_mut).for_each(|fields| drop(fields.remove("Sid")));
    (!statements.is_empty()).then(|| json!({"Version": "2012-10-17", "Statement": statements}))
}

fn iam(definition: &NodeGroupDefinition, recommendation: &Recommendation) -> String {
    let (role, caution) = recommendation.role_like(&definition.role, "    ");
    let attached =
        String::from_iter(role.attached_policies.iter().map(|arn| format!("\n        - {}", quoted(arn))));
    let fields = [
        (!attached.is_empty()).then(|| format!("attachPolicyARNs:{attached}")),
        as_one_policy(&role).map(|policy| format!("attachPolicy: {policy}")),
        role.permissions_boundary.map(|arn| format!("instanceRolePermissionsBoundary: {}", quoted(&arn))),
    ];
    format!(
        "{caution}    iam:\n{}",
        String::from_iter(fields.into_iter().flatten().map(|one| format!("      {one}\n")))
    )
}

/// Without a launch template to refer to, eksctl makes one, whose defaults are not those of EKS.
fn launch_settings(definition: &NodeGroupDefinition, details: &GroupDetails) -> Vec<Option<String>> {
    if let Some(LaunchTemplate { id, version, .. }) = &definition.launch_template {
        return vec![Some(format!("launchTemplate: {{id: {}, version: \"{version}\"}}", quoted(id)))];
    }
    let ssh = |one: &RemoteAccess| {
        let (key, sources) = (quoted(&one.ssh_key), list(&one.source_security_groups));
        format!("ssh: {{allow: true, publicKeyName: {key}, sourceSecurityGroupIds: [{sources}]}}")
    };
    vec![
        definition.disk_gib.map(|gib| format!("volumeSize: {gib}")),
        definition.remote_access.as_ref().map(ssh),
        details.metadata.map(|one| format!("disableIMDSv1: {}", one.requires_tokens)),
        details.metadata.map(|one| format!("disablePodIMDS: {}", one.requires_tokens && one.hop_limit == 1)),
    ]
}

fn entry(change: usize, new: &NewGroup, recommendation: &Recommendation) -> Result<String, String> {
    let (definition, surroundings) =
        (new.definition.as_ref().map_err(ToString::to_string)?, &recommendation.surroundings);
    let image = &definition.image_type;
    let family = match image.is_custom() {
        true => None,
        false => Some(
            family(image).ok_or_else(|| format!("eksctl would not choose the image type {image} for it"))?,
        ),
    };
    let details = surroundings.groups.get(&new.copy_of).cloned().unwrap_or_default();
    let subnets =
        Option::<Vec<_>>::from_iter(definition.subnets.iter().map(|id| surroundings.subnets.get(id)));
    let fields = [
        Some(format!("spot: {}", definition.market == Market::Spot)),
        (!definition.types.is_empty()).then(|| format!("instanceTypes: [{}]", list(&definition.types))),
        family.map(|family| format!("amiFamily: {family}")),
        Some(format!("subnets: [{}]", list(&definition.subnets))),
        Some(subnets.map_or_else(
            || {
                "# The subnets could not be read. If they are private, add privateNetworking: true."
                    .to_owned()
            },
            |each| format!("privateNetworking: {}", each.iter().any(|one| !one.is_public)),
        )),
        definition.max_unavailable.map(|most| match most {
            MaxUnavailable::Nodes(_) => {
                "updateConfig: {maxUnavailable: 1} # eksctl allows no more than maxSize".to_owned()
            }
            MaxUnavailable::Percent(percent) => {
                format!("updateConfig: {{maxUnavailablePercentage: {percent}}}")
            }
        }),
        definition.repairs_nodes.map(|is_on| format!("nodeRepairConfig: {{enabled: {is_on}}}")),
    ];
    let fields = fields.into_iter().chain(launch_settings(definition, &details)).flatten();
    let taints = String::from_iter(definition.taints.iter().map(|one| {
        let value = one.value.as_ref().map(|value| format!(", value: {}", quoted(value))).unwrap_or_default();
        format!("      - {{key: {}{value}, effect: {}}}\n", quoted(&one.key), one.effect)
    }));
    // eksctl gives the node group and its Auto Scaling group the same tags, and propagates none to the instances.
    let mut tags =
        with_mark(&new.tags.clone().into_iter().chain(definition.tags.clone()).collect(), "eksctl");
    // They also become tags of its stack, where CloudFormation refuses an empty value. The ticket's next step sets those.
    tags.retain(|_, value| !value.is_empty());
    let propagated = Vec::from_iter(
        details
            .propagated_tags
            .iter()
            .filter(|key| new.tags.contains_key(*key) && !key.starts_with("k8s.io/cluster-autoscaler/")),
    );
    let by_hand = (!propagated.is_empty()).then(|| {
        let keys = text::some_of(propagated, usize::MAX);
        comment(
            &format!(
                "eksctl cannot set PropagateAtLaunch, which the original has for {keys}. Set that afterwards."
            ),
            "    ",
        )
    });
    Ok([
        comment(&heading(change, new), "  "),
        format!("  - name: {}\n", quoted(&new.name)),
        sizes_to_come(new, definition, &recommendation.region, "    "),
        "    minSize: 1\n    desiredCapacity: 1\n    maxSize: 1\n".to_owned(),
        fields.map(|field| format!("    {field}\n")).collect(),
        iam(definition, recommendation),
        map("labels", &definition.labels),
        if taints.is_empty() { taints } else { format!("    taints:\n{taints}") },
        map("tags", tags),
        by_hand.unwrap_or_default(),
        "    propagateASGTags: true\n".to_owned(),
    ]
    .concat())
}

/// eksctl needs it only for a cluster that it did not create.
fn vpc(Surroundings { network, subnets, .. }: &Surroundings) -> String {
    let (network, vpc) = match (network, subnets.values().next()) {
        (Some(network), _) if network.is_made_by_eksctl => return String::new(),
        (Some(network), Some(subnet)) => (network, &subnet.vpc),
        _ => {
            return comment(
                "If eksctl did not create the cluster, add vpc.id, vpc.securityGroup and vpc.subnets.",
                "",
            );
        }
    };
    let kinds = [("private", false), ("public", true)].map(|(kind, is_public)| {
        let of_the_kind = subnets.iter().filter(|(_, subnet)| subnet.is_public == is_public);
        let lines =
            Vec::from_iter(of_the_kind.map(|(id, _)| format!("      {0}: {{id: {0}}}\n", quoted(id))));
        if lines.len() < FEWEST_SUBNETS { String::new() } else { format!("    {kind}:\n{}", lines.concat()) }
    });
    let (id, group) = (quoted(vpc), quoted(&network.security_group));
    format!("vpc:\n  id: {id}\n  securityGroup: {group}\n  subnets:\n{}", kinds.concat())
}

pub fn config(recommendation: &Recommendation) -> String {
    let (mut entries, mut omitted) = (String::new(), String::new());
    for &(change, ref new) in &recommendation.new_groups {
        match entry(change, new, recommendation) {
            Ok(entry) => entries += &entry,
            Err(why) => omitted += &comment(&left_out(change, new, why), ""),
        }
    }
    let groups = match (entries.is_empty(), omitted.is_empty()) {
        (true, true) => "managedNodeGroups: [] # No new group is recommended.\n".to_owned(),
        (true, false) => "managedNodeGroups: []\n".to_owned(),
        (false, _) => format!("{}managedNodeGroups:\n{entries}", vpc(&recommendation.surroundings)),
    };
    format!(
        "{}{}apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: {}
  region: {}
{groups}{omitted}",
        HEAD.map(|paragraph| comment(paragraph, "")).join("#\n"),
        recommendation.unread(),
        quoted(recommendation.cluster_name.as_deref().unwrap_or("CLUSTER")),
        quoted(&recommendation.region),
    )
}
