//! The new groups as resources of Terraform's AWS provider, with those that an earlier file made.

use super::files::{comment, heading, left_out, sizes_to_come, with_mark};
use crate::{
    model::*,
    recommendation::{MADE_WITH_TAG, Recommendation, is_automatic_tag},
};
use std::collections::BTreeMap;

const TOOL: &str = "terraform";
/// Saved over an earlier file, an empty one would destroy that file's groups. Terraform refuses this one.
pub const AFTER_A_FAILURE: &str =
    "recommend failed, so this is no Terraform file. Run it again, or restore the file that you had.\n";
const HEAD: [&str; 3] = [
    "Copies of EKS managed node groups, by ca-priority-helper recommend. Save this in the folder that has your AWS provider. \
     It also holds the groups that an earlier file made, so save it over that one.",
    "A copy uses the launch template of its original, and EKS cannot change that. \
     Before you delete an original that owns its template, move the template to code of its own.",
    "To remove a group, drain it, delete its entry, and apply once with prevent_destroy = false.",
];

/// HCL would read `${` and `%{` as the start of a template. An escaped `$` or `%` starts none.
fn quoted(text: &str) -> String {
    text::quoted(text).replace('$', "\\u0024").replace('%', "\\u0025")
}

fn list<T: ToString>(items: &[T]) -> String {
    format!("[{}]", Vec::from_iter(items.iter().map(|item| quoted(&item.to_string()))).join(", "))
}

/// With the equals signs of neighbouring lines under each other, as `terraform fmt` has them.
fn object<K: ToString>(entries: impl IntoIterator<Item = (K, String)>) -> String {
    let entries = Vec::from_iter(entries.into_iter().map(|(key, value)| (key.to_string(), value)));
    let mut text = String::new();
    for neighbours in entries.chunk_by(|a, b| !a.1.contains('\n') && !b.1.contains('\n')) {
        let width = neighbours.iter().map(|(key, _)| key.chars().count()).max().unwrap_or(0);
        text.extend(
            neighbours
                .iter()
                .map(|(key, value)| format!("\n  {key:width$} = {}", value.replace('\n', "\n  "))),
        );
    }
    if text.is_empty() { "{}".to_owned() } else { format!("{{{text}\n}}") }
}

fn texts<K: AsRef<str>, V: AsRef<str>>(entries: impl IntoIterator<Item = (K, V)>) -> String {
    object(entries.into_iter().map(|(key, value)| (quoted(key.as_ref()), quoted(value.as_ref()))))
}

fn or_null<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| "null".to_owned(), show)
}

fn on_lines(items: impl IntoIterator<Item = String>) -> String {
    let lines = String::from_iter(items.into_iter().map(|item| format!("\n  {item},")));
    if lines.is_empty() { "[]".to_owned() } else { format!("[{lines}\n]") }
}

struct Entry<'r> {
    exists: bool,
    definition: &'r NodeGroupDefinition,
    group_tags: BTreeMap<String, String>,
    /// The present group that it was read from.
    source: &'r GroupName,
}

fn entry(Entry { exists, definition, group_tags, source }: Entry, recommendation: &Recommendation) -> String {
    let (role, caution) = recommendation.role_like(&definition.role, "");
    let details = recommendation.surroundings.groups.get(source).cloned().unwrap_or_default();
    let taint = |one: &DefinedTaint| {
        let (key, value) = (quoted(&one.key), or_null(one.value.as_deref(), quoted));
        format!("{{ key = {key}, value = {value}, effect = {} }}", quoted(one.effect.as_eks_spells_it()))
    };
    let template =
        |one: &LaunchTemplate| format!("{{ id = {}, version = {} }}", quoted(&one.id), one.version);
    let access = |one: &RemoteAccess| {
        let (key, sources) = (quoted(&one.ssh_key), list(&one.source_security_groups));
        format!("{{ ec2_ssh_key = {key}, source_security_group_ids = {sources} }}")
    };
    let update = |most| match most {
        MaxUnavailable::Nodes(nodes) => format!("{{ max_unavailable = {nodes} }}"),
        MaxUnavailable::Percent(percent) => format!("{{ max_unavailable_percentage = {percent} }}"),
    };
    let propagated =
        Vec::from_iter(details.propagated_tags.iter().filter(|key| group_tags.contains_key(*key)));
    let fields = object([
        ("exists", exists.to_string()),
        ("cluster_name", quoted(&definition.cluster)),
        ("capacity_type", quoted(definition.market.capacity_type())),
        ("instance_types", or_null(Some(&definition.types[..]).filter(|all| !all.is_empty()), list)),
        // EKS refuses an image type beside a launch template's own image.
        ("ami_type", or_null(Some(&definition.image_type).filter(|one| !one.is_custom()), |one| quoted(one))),
        ("subnet_ids", list(&definition.subnets)),
        ("launch_template", or_null(definition.launch_template.as_ref(), template)),
        ("disk_size", or_null(definition.disk_gib, |gib| gib.to_string())),
        ("remote_access", or_null(definition.remote_access.as_ref(), access)),
        ("update_config", or_null(definition.max_unavailable, update)),
        ("node_repair", or_null(definition.repairs_nodes, |is_on| is_on.to_string())),
        ("labels", texts(&definition.labels)),
        ("taints", on_lines(definition.taints.iter().map(taint))),
        ("tags", texts(with_mark(&definition.tags, TOOL))),
        ("auto_scaling_group_tags", texts(with_mark(&group_tags, TOOL))),
        ("propagated_tags", list(&propagated)),
        ("role_path", or_null(role.path.as_deref(), quoted)),
        ("role_permissions_boundary", or_null(role.permissions_boundary.as_deref(), quoted)),
        ("role_policy_arns", on_lines(role.attached_policies.iter().map(|arn| quoted(arn)))),
        (
            "role_inline_policies",
            texts(role.inline_policies.iter().map(|(name, json)| (name, json.to_string()))),
        ),
    ]);
    format!("{caution}{} = {fields}\n", quoted(&definition.name))
}

/// Fails where the file would lack a group that an earlier one made.
pub fn complete_config(recommendation: &Recommendation) -> Result<String, String> {
    let is_of_this_file =
        |(group, _): &&(Group, _)| group.tags.get(MADE_WITH_TAG).is_some_and(|tool| tool == TOOL);
    match recommendation.unread_copies.iter().find(is_of_this_file) {
        Some((group, why)) => Err(format!(
            "an earlier Terraform file made {}, and a new file would lose that group, since {why}",
            recommendation.names.of(&group.name)
        )),
        None => Ok(config(recommendation)),
    }
}

pub fn config(recommendation: &Recommendation) -> String {
    let Recommendation { new_groups, earlier_copies, region, .. } = recommendation;
    let is_of_this_file = |(_, one): &&(Group, NodeGroupDefinition)| {
        one.tags.get(MADE_WITH_TAG).is_some_and(|tool| tool == TOOL)
    };
    let earlier = earlier_copies.iter().filter(is_of_this_file).map(|(group, definition)| {
        let mut group_tags = (*group.tags).clone();
        group_tags.retain(|key, _| !is_automatic_tag(key));
        let mut definition = definition.clone();
        definition.tags.retain(|key, _| !key.starts_with("aws:"));
        let made = Entry { exists: true, definition: &definition, group_tags, source: &group.name };
        comment("An earlier file made this group. It is as EKS describes it now.", "")
            + &entry(made, recommendation)
    });
    let new = new_groups.iter().map(|&(change, ref new)| match &new.definition {
        Ok(definition) => {
            let fields =
                Entry { exists: false, definition, group_tags: new.tags.clone(), source: &new.copy_of };
            let sizes = sizes_to_come(new, definition, region, "");
            comment(&heading(change, new), "") + &sizes + &entry(fields, recommendation)
        }
        Err(why) => comment(&left_out(change, new, why), ""),
    });
    let mut entries = Vec::from_iter(earlier.chain(new));
    entries.extend(new_groups.is_empty().then(|| comment("No new group is recommended.", "")));
    let first = Vec::from_iter(
        new_groups.iter().filter(|(_, new)| new.definition.is_ok()).map(|(_, new)| &new.name).take(1),
    );
    let first = list(&first);
    format!(
        "{}{}
locals {{
  # Save this file only when you reach the step that copies this group, since earlier steps keep some pods off its nodes.
  # Add the name of each further group when you reach its step.
  copies_to_make = {first}

  copies = {{
{}  }}
}}
{}",
        HEAD.map(|paragraph| comment(paragraph, "")).join("#\n"),
        recommendation.unread(),
        textwrap::indent(&entries.join("\n"), "    "),
        include_str!("copies.tf")
    )
}
