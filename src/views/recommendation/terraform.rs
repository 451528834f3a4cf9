//! The new groups for terraform-aws-modules/eks.

use super::COPY_THE_REST;
use crate::{
    model::*,
    recommendation::{NewGroup, Recommendation},
};

/// Tags on a managed node group do not reach its Auto Scaling group, where the autoscaler reads them.
const TAGS_AND_SUBNETS: &str = r#"
data "aws_subnets" "recommended" {
  for_each = local.recommended_placement

  filter {
    name   = "subnet-id"
    values = each.value.subnets
  }
  filter {
    name   = "availability-zone"
    values = each.value.zones
  }
}

locals {
  recommended_node_groups = {
    for name, group in local.recommended_groups : name => merge(group, {
      subnet_ids = data.aws_subnets.recommended[name].ids
    })
  }
}

# Tags on a managed node group do not reach its Auto Scaling group, where the autoscaler reads them.
resource "aws_autoscaling_group_tag" "recommended" {
  for_each = merge([
    for name, group in local.recommended_groups : {
      for key, value in group.tags : "${name} ${key}" => { group = name, key = key, value = value }
    }
  ]...)

  autoscaling_group_name = module.eks.eks_managed_node_groups[each.value.group].node_group_autoscaling_group_names[0]
  tag {
    key                 = each.value.key
    value               = each.value.value
    propagate_at_launch = false
  }
}
"#;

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

fn group(group: &NewGroup) -> String {
    let nodes = &group.nodes;
    let (image, device) = match (nodes.os, group.is_arm) {
        (Some(Os::Windows), _) => ("WINDOWS_CORE_2022_x86_64", "/dev/sda1"),
        (_, true) => ("AL2023_ARM_64_STANDARD", "/dev/xvda"),
        _ => ("AL2023_x86_64_STANDARD", "/dev/xvda"),
    };
    let taint = |(number, one): (usize, &Taint)| {
        let effect = if one.effect == TaintEffect::NoExecute { "NO_EXECUTE" } else { "NO_SCHEDULE" };
        (
            format!("taint_{number}"),
            object([("key", quoted(&one.key)), ("value", quoted(&one.value)), ("effect", quoted(effect))]),
        )
    };
    let disk = nodes.disk_bytes.map(|bytes| {
        let volume =
            object([("volume_size", disk_gib_for(bytes).to_string()), ("volume_type", quoted("gp3"))]);
        (
            "block_device_mappings",
            object([("root", object([("device_name", quoted(device)), ("ebs", volume)]))]),
        )
    });
    let entries = [
        ("capacity_type", quoted(group.market().capacity_type())),
        ("instance_types", list(&group.types)),
        ("ami_type", quoted(image)),
        ("min_size", group.min_size.to_string()),
        ("desired_size", group.min_size.to_string()),
        ("max_size", group.max_size.to_string()),
        // A prefix of a role's name may have 38 characters, and the module adds 16 to the group's name.
        ("iam_role_use_name_prefix", false.to_string()),
        ("labels", texts(&nodes.labels)),
        ("taints", object((1..).zip(&nodes.taints).map(taint))),
        ("tags", texts(group.tags())),
    ];
    object(entries.into_iter().chain(disk))
}

pub fn config(recommendation: &Recommendation) -> String {
    if recommendation.new_groups.is_empty() {
        return "# No new group is recommended.\n".to_owned();
    }
    let each = |of: fn(&NewGroup) -> String| {
        object(recommendation.new_groups.iter().map(|one| (quoted(&one.name), of(one))))
    };
    let placement =
        |group: &NewGroup| object([("zones", list(&group.zones)), ("subnets", list(&group.subnets))]);
    let locals = object([("recommended_groups", each(group)), ("recommended_placement", each(placement))]);
    format!(
        "# Save this beside your module \"eks\" (terraform-aws-modules/eks), and give that module:
#   eks_managed_node_groups = merge({{ ...your groups... }}, local.recommended_node_groups)
# {COPY_THE_REST}
locals {locals}
{TAGS_AND_SUBNETS}"
    )
}
