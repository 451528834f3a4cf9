//! Asks EKS about the managed node groups that have no node to show their labels and taints.

use super::{Board, FetchError, Inputs, poll::Polled};
use crate::{
    aws::{Aws, AwsError},
    model::{Group, GroupName, Source},
};
use futures::{StreamExt, stream};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

/// About as long as the autoscaler keeps an answer.
const INTERVAL: Duration = Duration::from_secs(300);
/// EKS publishes no rate limit, and the autoscaler makes the same calls.
pub const CONCURRENT_CALLS: usize = 4;

pub struct ManagedGroups {
    aws: Aws,
    answered_at: BTreeMap<GroupName, Instant>,
}

impl ManagedGroups {
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), answered_at: BTreeMap::new() }
    }
}

fn without_nodes(inputs: &Inputs) -> Vec<Group> {
    let snapshot = inputs.with_node_traits();
    let is_empty =
        |group: &&Group| group.tags.eks_names().is_some() && !snapshot.node_traits.contains_key(&group.name);
    snapshot.groups.iter().filter(is_empty).cloned().collect()
}

impl Polled for ManagedGroups {
    const FOLLOWS: &[Source] = &[Source::Groups, Source::Nodes];

    fn interval(&self) -> Duration {
        INTERVAL
    }

    /// Each answer is kept as it comes, so that a retry after throttling asks only for the rest.
    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        let mut groups = without_nodes(&board.read());
        let mut described = (*board.read().facts.managed_groups).clone();
        let is_empty = |name: &GroupName| groups.iter().any(|group| group.name == *name);
        described.retain(|name, _| is_empty(name));
        self.answered_at.retain(|name, at| is_empty(name) && at.elapsed() < INTERVAL / 2);
        groups.retain(|group| !self.answered_at.contains_key(&group.name));

        let aws = &self.aws;
        let ask = |group: Group| async move {
            let Some(names) = group.tags.eks_names() else { return Ok((group.name, None)) };
            aws.managed_group(names).await.map(|answer| (group.name, answer))
        };
        let mut answers = stream::iter(groups).map(ask).buffer_unordered(CONCURRENT_CALLS);
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok((name, answer)) => {
                    self.answered_at.insert(name.clone(), Instant::now());
                    described.extend(answer.map(|answer| (name, answer)));
                }
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        board.set(Source::Eks, described, |facts| &mut facts.managed_groups);
        failure.map_or(Ok(()), |error| {
            // A private cluster without an endpoint for EKS is like one without the permission: it has chosen to do without.
            let has_no_route = matches!(error, AwsError::TimedOut { .. });
            let error = FetchError::from(error);
            Err(FetchError { is_lasting: error.is_lasting || has_no_route, ..error })
        })
    }

    fn fetched_at(&self) -> Option<Instant> {
        self.answered_at.values().min().copied()
    }

    fn early(&mut self, board: &Board) -> Option<Duration> {
        let is_new = |group: &Group| !self.answered_at.contains_key(&group.name);
        without_nodes(&board.read()).iter().any(is_new).then_some(Duration::from_secs(1))
    }
}
