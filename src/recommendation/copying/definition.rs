//! Whether a file can hold a true copy of a group, and its last fields if so.

use super::labels::Labels;
use crate::recommendation::new_group::Obstacle;
use crate::{model::*, recommendation::proposal::Proposal};

pub fn definition_of<'p>(group: &Group, so_far: &'p Proposal) -> Result<&'p NodeGroupDefinition, Obstacle> {
    match so_far.definitions.get(&group.name) {
        Some(read) => read.as_ref().map_err(|why| Obstacle::Unread(why.clone())),
        None if group.tags.is_managed() => Err(Obstacle::Snapshot),
        None => Err(Obstacle::SelfManaged),
    }
}

/// The kubelet takes more labels than EKS does.
fn is_refused_by_eks(key: &str, value: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    value.is_empty() || key.len() > 63 || domain.ends_with("kubernetes.io") || domain.ends_with("k8s.io")
}

/// `copy` has the original's image type and labels so far. `arch` is set where that changes.
pub fn completed(
    mut copy: NodeGroupDefinition,
    original: &NodeGroupDefinition,
    arch: Option<Arch>,
    labels: &Labels,
) -> Result<NodeGroupDefinition, Obstacle> {
    if let Some(template) = &original.launch_template {
        if let Some(setting) = template.setting_for_its_types.filter(|_| copy.types != original.types) {
            return Err(Obstacle::TemplateIsForItsTypes(setting));
        } else if template.sets_the_labels_of_eks {
            return Err(Obstacle::UserDataIsForOneGroup);
        }
    }
    if let Some(arch) = arch {
        copy.image_type = original.image_type.for_arch(arch).ok_or(Obstacle::NoImageFor(arch))?;
    }
    for (key, value) in &labels.changed {
        // A key that EKS has taken for the original is one that it takes.
        let is_from_eks = original.labels.contains_key(key);
        if !is_from_eks && (labels.replaced.contains(key) || is_refused_by_eks(key, value)) {
            return Err(Obstacle::LabelNeedsUserData(key.clone()));
        }
        copy.labels.insert(key.clone(), value.clone());
    }
    copy.labels.retain(|key, _| !names_one_group(key));
    Ok(copy)
}
