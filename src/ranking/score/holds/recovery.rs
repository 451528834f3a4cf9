//! Whether a later launch shows that a failure is over.

use super::{breaker::Launch, classify::sole};
use crate::model::{Catalog, Group, GroupName, InstanceEvent, InstanceType, Market, Reach};
use foldhash::HashMap;
use jiff::Timestamp;

pub struct Successes<'a>(Vec<Success<'a>>);

struct Success<'a> {
    event: &'a InstanceEvent,
    group: &'a Group,
    /// An activity gives neither of these; they are known where the group leaves no choice.
    market: Option<Market>,
    instance_type: Option<&'a InstanceType>,
}

impl<'a> Successes<'a> {
    /// Only launches after `since` can end anything.
    pub fn new(
        launches: &'a [InstanceEvent],
        groups: &HashMap<&GroupName, &'a Group>,
        since: Timestamp,
    ) -> Self {
        let success = |event: &'a InstanceEvent| {
            let group = *groups.get(&event.group)?;
            let listed = || {
                group
                    .instances
                    .iter()
                    .find(|i| Some(&i.id) == event.instance.as_ref())?
                    .instance_type
                    .as_ref()
            };
            let market = (group.markets().count() == 1).then(|| group.next_market());
            Some(Success { event, group, market, instance_type: sole(&group.types).or_else(listed) })
        };
        Self(launches.iter().filter(|event| event.at > since).filter_map(success).collect())
    }

    pub fn on_spot(&self, catalog: &Catalog) -> Vec<Launch<'a>> {
        let launch = |success: &Success<'a>| {
            Some(Launch {
                class: catalog.class(success.group.types.first()?),
                group: &success.group.name,
                at: success.event.at,
            })
        };
        self.0.iter().filter(|success| success.market == Some(Market::Spot)).filter_map(launch).collect()
    }

    /// Whether something in `reach` launched after `failed_group` failed there `at`.
    pub fn ended(&self, reach: &Reach, failed_group: &GroupName, at: Timestamp) -> bool {
        self.0
            .iter()
            .filter(|success| success.event.at > at)
            .any(|success| success.is_in(reach, failed_group))
    }
}

impl Success<'_> {
    fn is_in(&self, reach: &Reach, failed_group: &GroupName) -> bool {
        match reach {
            Reach::Group(name) => *name == self.group.name,
            Reach::Subnet(subnet) => self.event.subnet.as_ref().or(sole(&self.group.subnets)) == Some(subnet),
            Reach::Quota(market, quota) => {
                let types = self.instance_type.map_or(&self.group.types[..], std::slice::from_ref);
                self.market == Some(*market)
                    && !types.is_empty()
                    && types.iter().all(|t| t.quota(*market) == *quota)
            }
            Reach::Pool(pool) => {
                // With the type unknown, a group's launch only takes back that group's own failure.
                let same_type =
                    self.instance_type.map_or(self.group.name == *failed_group, |t| *t == pool.instance_type);
                let zone = self.event.zone.as_ref().or(sole(&self.group.zones));
                same_type && self.market == Some(pool.market) && zone == Some(&pool.zone)
            }
            Reach::Spot(_) => false,
        }
    }
}
