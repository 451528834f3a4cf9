//! Whether a later launch shows that a failure is over.

use super::classify::{Diagnosis, sole};
use crate::{
    model::{
        Activities, Cause, Failure, GroupName, InstanceEvent, InstanceType, Market, Reach, Zone, shifted,
    },
    scheduling::node_template::NodeTemplate,
};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use std::cmp::Reverse;

/// The launches of one batch start within this time of each other.
const ONE_BATCH: SignedDuration = SignedDuration::from_mins(1);

pub struct Failed<'a> {
    pub failure: &'a Failure,
    pub template: &'a NodeTemplate<'a>,
    pub diagnosis: Diagnosis,
    /// The first failure of the scale-up that this one belongs to, or is a retry of.
    pub began: Timestamp,
}

/// Newest first.
pub struct Successes<'a> {
    all: Vec<Success<'a>>,
    by_group: HashMap<&'a GroupName, Vec<Success<'a>>>,
}

#[derive(Clone, Copy)]
pub struct Success<'a> {
    pub event: &'a InstanceEvent,
    pub template: &'a NodeTemplate<'a>,
    /// An unfinished launch has found capacity, but may yet be cancelled for another reason.
    pub is_finished: bool,
    /// An activity does not give it; it is known where the group leaves no choice.
    pub market: Option<Market>,
}

impl<'a> Successes<'a> {
    pub fn new(activities: &'a Activities, groups: &HashMap<&GroupName, &'a NodeTemplate<'a>>) -> Self {
        let success = |(event, is_finished): (&'a InstanceEvent, bool)| {
            let template = *groups.get(&event.group)?;
            let market = (template.group.markets().count() == 1).then(|| template.group.next_market());
            Some(Success { event, template, is_finished, market })
        };
        let events = activities
            .launches
            .iter()
            .map(|event| (event, true))
            .chain(activities.starting.iter().map(|event| (event, false)));
        let mut all: Vec<_> = events.filter_map(success).collect();
        all.sort_by_key(|success| Reverse(success.event.at));
        let mut by_group: HashMap<_, Vec<_>> = HashMap::default();
        all.iter().for_each(|success| by_group.entry(&success.event.group).or_default().push(*success));
        Self { all, by_group }
    }

    pub fn all(&self) -> impl Iterator<Item = &Success<'a>> {
        self.all.iter()
    }

    pub fn of_group(&self, name: &GroupName) -> impl Iterator<Item = &Success<'a>> {
        self.by_group.get(name).into_iter().flatten()
    }

    /// Whether others of the failed launch's batch succeeded.
    pub fn beside(&self, failure: &Failure) -> bool {
        self.of_group(&failure.group).any(|success| success.event.at >= shifted(failure.last, -ONE_BATCH))
    }

    /// Whether the group got its instance after all, in whatever zone.
    pub fn filled(&self, Failed { failure, diagnosis, .. }: &Failed) -> bool {
        let is_elsewhere = |success: &Success| {
            success.zone().zip(diagnosis.zone.as_ref()).is_some_and(|(launched, failed)| launched != failed)
        };
        self.of_group(&failure.group).any(|success| {
            success.event.at > failure.last || (success.event.at == failure.last && is_elsewhere(success))
        })
    }

    /// The part of a failure's reach in which nothing has launched since.
    pub fn left_of(&self, Failed { failure, diagnosis, .. }: &Failed) -> Option<Reach> {
        let mut reach = diagnosis.reach.clone();
        let later = self.all.iter().take_while(|success| success.event.at > failure.last);
        for success in later.filter(|success| success.is_finished || diagnosis.cause == Cause::NoCapacity) {
            if success.ends(&mut reach, failure) {
                return None;
            }
        }
        Some(reach)
    }
}

impl<'a> Success<'a> {
    fn zone(&self) -> Option<&'a Zone> {
        self.event.zone.as_ref().or(sole(&self.template.group.zones))
    }

    fn instance_type(&self) -> Option<&'a InstanceType> {
        let group = self.template.group;
        let listed = || {
            group
                .instances
                .iter()
                .find(|i| Some(&i.id) == self.event.instance.as_ref())?
                .instance_type
                .as_ref()
        };
        sole(&group.types).or_else(listed)
    }

    /// Takes what it launched in out of `reach`, and says whether that was all of it.
    fn ends(&self, reach: &mut Reach, failure: &Failure) -> bool {
        let group = self.template.group;
        let is_own = group.name == failure.group;
        // A blended group's launch is of an unknown market, so it only takes back the group's own failure.
        let is_in = |market: Market| self.market.map_or(is_own, |own| own == market);
        match reach {
            Reach::Group(_) => is_own,
            Reach::Everything => true,
            Reach::MixedGroups => group.uses_ec2_fleet(),
            Reach::Spot(..) => false,
            Reach::Subnet(subnet) => self.event.subnet.as_ref().or(sole(&group.subnets)) == Some(subnet),
            Reach::Quota(market, quotas) if is_in(*market) => {
                let types = self.instance_type().map_or(&group.types[..], std::slice::from_ref);
                !types.is_empty() && types.iter().all(|t| quotas.contains(&t.quota(*market)))
            }
            Reach::Pools(pools)
                if self.zone() == Some(&pools.zone)
                    && pools.market.is_none_or(is_in)
                    && pools.os.is_none_or(|os| os == self.template.os) =>
            {
                // A launch into a reservation says nothing of the capacity outside it.
                let launched = self.instance_type().filter(|_| group.reservation_targets.is_none());
                launched.into_iter().for_each(|launched| drop(pools.types.take(launched)));
                pools.types.is_empty() || (is_own && pools.market.is_some())
            }
            Reach::Quota(..) | Reach::Pools(_) => false,
        }
    }
}
