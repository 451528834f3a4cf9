//! Group discovery.

use super::{Board, FetchError, Inputs, poll::Polled};
use crate::{
    aws::{Aws, LaunchCache},
    model::{Group, GroupName, Membership, Source, TagFilter},
};
use jiff::Timestamp;
use std::{collections::BTreeSet, time::Duration};
use tokio::time::Instant;

/// The gaps before early rediscoveries in a row. They grow, as the rate limit is shared with the autoscaler.
const EARLY_GAPS: [Duration; 4] =
    [Duration::from_secs(2), Duration::from_secs(10), Duration::from_secs(30), Duration::from_secs(60)];
/// After this long without a listing, the gaps start afresh.
const CALM: Duration = Duration::from_secs(120);

pub struct Groups {
    aws: Aws,
    filter: TagFilter,
    interval: Duration,
    cache: LaunchCache,
    listed_at: (Instant, Timestamp),
    early_in_a_row: usize,
    /// Failing groups that a listing did not find: they are another cluster's.
    foreign: BTreeSet<GroupName>,
}

impl Groups {
    pub fn new(aws: &Aws, filter: &TagFilter, interval: Duration) -> Self {
        Self {
            aws: aws.clone(),
            filter: filter.clone(),
            interval,
            cache: LaunchCache::default(),
            listed_at: (Instant::now(), Timestamp::now()),
            early_in_a_row: 0,
            foreign: BTreeSet::new(),
        }
    }

    /// Whether a node or a failed launch points to a group that the last listing did not have.
    fn sees_an_unknown_group(&mut self, inputs: &mut Inputs) -> bool {
        let mut arrivals = std::mem::take(&mut inputs.arrivals);
        arrivals.retain(|node| !node.never_grouped && (node.instance.is_some() || node.nodegroup.is_some()));
        let has_node_of_unknown_group = !arrivals.is_empty() && {
            let membership = Membership::new(&inputs.facts.groups);
            // Which market a group with an on-demand base buys next depends on its size.
            arrivals.iter().any(|node| {
                membership.group_of(node).is_none_or(|group| group.desired < group.purchase.on_demand_base)
            })
        };
        let failures = &inputs.facts.activities.failures;
        self.foreign.retain(|name| failures.iter().any(|failure| failure.group == *name));
        let known_foreign = self.foreign.len();
        let unknown = failures.iter().filter(|f| {
            f.last > self.listed_at.1 && !inputs.facts.groups.iter().any(|group| group.name == f.group)
        });
        self.foreign.extend(unknown.map(|failure| failure.group.clone()));
        has_node_of_unknown_group || self.foreign.len() > known_foreign
    }
}

impl Polled for Groups {
    const FOLLOWS: &[Source] = &[Source::Nodes, Source::Activities];

    fn interval(&self) -> Duration {
        self.interval
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        self.listed_at = (Instant::now(), Timestamp::now());
        board.note(|inputs| inputs.arrivals.clear());
        let mut groups = self.aws.discover(&self.filter, &mut self.cache).await?;
        // A listing cut short by an empty page looks like a whole one, so a loss is confirmed first.
        let is_listed = |known: &Group| groups.binary_search_by(|group| group.name.cmp(&known.name)).is_ok();
        let has_lost_groups = !board.read().facts.groups.iter().all(is_listed);
        if has_lost_groups {
            groups = self.aws.discover(&self.filter, &mut self.cache).await?;
        }
        board.set(Source::Groups, groups, |facts| &mut facts.groups);
        Ok(())
    }

    fn early(&mut self, board: &Board) -> Option<Duration> {
        let mut is_wanted = false;
        board.note(|inputs| is_wanted = self.sees_an_unknown_group(inputs));
        if self.listed_at.0.elapsed() > CALM {
            self.early_in_a_row = 0;
        }
        let gap = EARLY_GAPS.get(self.early_in_a_row).or(EARLY_GAPS.last()).copied().filter(|_| is_wanted);
        self.early_in_a_row += usize::from(is_wanted);
        gap
    }
}
