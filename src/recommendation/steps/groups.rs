//! The steps that change a present group's sizes or tags.

use super::{Scene, Step, word};
use crate::{
    model::{text::some_of, *},
    recommendation::{action::Action, template_tags::GroupTags},
};
use std::collections::BTreeMap;

/// A shell function that takes an Auto Scaling group, and then the ends of `node-template` tags as KEY=VALUE.
const TAG_FUNCTION: &str = r#"tag() {
  group=$1; shift
  for pair; do
    aws autoscaling create-or-update-tags --region @REGION@ --tags \
      "ResourceId=\"$group\",ResourceType=auto-scaling-group,PropagateAtLaunch=false,Key=@PREFIX@${pair%%=*},Value=\"${pair#*=}\"" || return
  done
}"#;

/// `which` are the options that name a managed node group. It never lowers the desired size, since AWS would end nodes without a drain.
pub(super) fn set_sizes(which: &str, min: u32, max: u32, raises_minimum: bool) -> String {
    let update =
        format!("aws eks update-nodegroup-config {which} --scaling-config minSize={min},maxSize={max}");
    if !raises_minimum {
        return update;
    }
    // EKS refuses a minimum above the desired size.
    format!(
        "desired=$(aws eks describe-nodegroup {which} --query nodegroup.scalingConfig.desiredSize --output text) &&\n  \
         {update},desiredSize=$((desired > {min} ? desired : {min}))"
    )
}

impl Scene<'_> {
    /// Each group is a word for the shell.
    pub(super) fn tag_commands<'t>(&self, groups: impl Iterator<Item = (String, &'t GroupTags)>) -> String {
        let call = |(group, tags): (String, &GroupTags)| {
            let ends =
                tags.iter().filter_map(|(key, value)| Some((key.strip_prefix(TEMPLATE_PREFIX)?, value)));
            let pairs = ends.map(|(key, value)| format!(" \\\n  {}", word(&format!("{key}={value}"))));
            format!("tag {group}{}", String::from_iter(pairs))
        };
        let function = TAG_FUNCTION
            .replace("@PREFIX@", TEMPLATE_PREFIX)
            .replace("@REGION@", &word(&self.cluster.snapshot.region));
        format!("{function}\n{}", Vec::from_iter(groups.map(call)).join(" &&\n"))
    }

    pub(super) fn add_tags(&self, tags: &BTreeMap<GroupName, GroupTags>) -> Step {
        let names = some_of(tags.keys().map(|name| self.names.of(name)), 4);
        let (groups, their) = if tags.len() == 1 { ("group", "its") } else { ("groups", "their") };
        Step::new(format!(
            "Tag the Auto Scaling {groups} of {names} with what {their} nodes have, such as labels and disk. \
             Without that, the autoscaler may not grow a group again once it is empty. The ticket has the tags"
        ))
        .by(self.tag_commands(tags.iter().map(|(name, tags)| (word(name).into_owned(), tags))))
    }

    fn resize_command(&self, group: &Group, min: u32, max: u32, raises_minimum: bool) -> String {
        let region = word(&self.cluster.snapshot.region);
        match group.tags.eks_names() {
            Some((cluster, nodegroup)) => {
                let which = format!(
                    "--region {region} --cluster-name {} --nodegroup-name {}",
                    word(cluster),
                    word(nodegroup)
                );
                set_sizes(&which, min, max, raises_minimum)
            }
            None => format!(
                "aws autoscaling update-auto-scaling-group --region {region} --auto-scaling-group-name {} --min-size {min} --max-size {max}",
                word(&group.name)
            ),
        }
    }

    pub(super) fn resize(&self, name: &GroupName, min: u32, max: u32) -> Option<Step> {
        let (group, short) = (self.cluster.group(name)?, self.names.of(name));
        let text = match min.cmp(&group.min_size) {
            std::cmp::Ordering::Less => format!(
                "Set the minimum size of {short} to {min}. Leave its desired size to the autoscaler, since AWS would end nodes without a drain"
            ),
            std::cmp::Ordering::Greater => {
                format!(
                    "Set the minimum size of {short} to {min}, so that the autoscaler's own pod has a node when spot runs out"
                )
            }
            std::cmp::Ordering::Equal => {
                format!("Raise the maximum size of {short} to {max}, so that on-demand can always grow")
            }
        };
        // A later step of the line has the same cautions.
        let is_drained = self.actions.iter().any(|action| matches!(action, Action::Drain(_)));
        let pods = self.pods_on(|one| one.name == *name && min < group.min_size && !is_drained);
        let (old_min, old_max) = (group.min_size, group.max_size);
        let way_back = Step::new(format!(
            "Give {short} the minimum size {old_min} and the maximum size {old_max} again"
        ))
        .by(self.resize_command(group, old_min, old_max, old_min > min));
        let step = Step::new(text).after(self.cautions_for_scale_down(&pods));
        Some(step.by(self.resize_command(group, min, max, min > old_min)).undone_by(way_back))
    }
}
