//! Reads how the present groups were made, so that `recommend` can copy them.

use crate::{
    aws::{Aws, AwsError},
    model::*,
};
use futures::{StreamExt, stream};
use std::collections::BTreeSet;

/// Each managed node group has an entry.
pub async fn read(groups: &[Group], aws: &Aws) -> Definitions {
    let managed =
        Vec::from_iter(groups.iter().filter_map(|group| Some((&group.name, group.tags.eks_names()?))));
    let ask = |(name, names): &(&GroupName, _)| {
        let (name, answer) = ((*name).clone(), aws.definition(*names));
        async move { (name, answer.await) }
    };
    let mut answers =
        stream::iter(&managed).map(ask).buffer_unordered(super::managed_groups::CONCURRENT_CALLS);
    let mut definitions = Definitions::new();
    while let Some((name, answer)) = answers.next().await {
        match answer {
            // Without a route to EKS, every other group would take as long.
            Err(error @ AwsError::TimedOut { .. }) => {
                for (name, _) in &managed {
                    definitions.entry((*name).clone()).or_insert_with(|| Err(error.to_string()));
                }
                break;
            }
            answer => drop(definitions.insert(name, answer.map_err(|error| error.to_string()))),
        }
    }
    definitions
}

/// For the groups that a file is to hold, each with the present group that it is read from.
pub async fn surroundings(entries: &[(&GroupName, &NodeGroupDefinition)], aws: &Aws) -> Surroundings {
    let mut found = Surroundings::default();
    let mut note = |error: AwsError| _ = found.failures.insert(error.to_string());
    let Some((_, first)) = entries.first() else { return Surroundings::default() };
    for (group, definition) in entries {
        let (role, details) = tokio::join!(aws.role(&definition.role), aws.group_details(group));
        found.roles.extend(role.map_err(&mut note).map(|role| (definition.role.clone(), role)));
        found.groups.extend(details.map_err(&mut note).map(|details| ((*group).clone(), details)));
    }
    found.network = aws.cluster_network(&first.cluster).await.map_err(&mut note).ok();
    let of_the_cluster = found.network.iter().flat_map(|network| &network.subnets);
    let subnets = entries.iter().flat_map(|(_, one)| &one.subnets).chain(of_the_cluster);
    let subnets = BTreeSet::from_iter(subnets.cloned());
    found.subnets = aws.subnets(&subnets).await.map_err(&mut note).unwrap_or_default();
    found
}
