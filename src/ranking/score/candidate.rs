//! A group on its way through the scorer: the pools it has left, and its terms so far.

use super::{census::Census, choices::Choices, holds::Holds, pools::MarketPools};
use crate::{
    inputs::{
        hints::{Effect, Matches, Rule},
        snapshot::Snapshot,
    },
    model::*,
    pricing::{Prices, allocation::Buyer},
    scheduling::node_template::NodeTemplate,
};
use jiff::Timestamp;
use std::sync::Arc;

pub struct Candidate<'a> {
    pub group: &'a Group,
    pub template: NodeTemplate<'a>,
    pub prices: Prices<'a>,
    now: Timestamp,
    pub matches: Matches<'a>,
    /// One for each market that it buys in. None if it is unreadable.
    pub markets: Vec<MarketPools<'a>>,
    /// The hold that demotes it.
    pub demoted_by: Option<Arc<Hold>>,
    pub pin: Option<i64>,
    /// Nothing shows that the pods which could land on it run on arm64.
    pub is_unproven_arm64: bool,
    pub ranked: RankedGroup,
}

impl<'a> Candidate<'a> {
    pub fn new(
        template: NodeTemplate<'a>,
        snapshot: &'a Snapshot,
        settings: &Settings,
        holds: &Holds,
        choices: &mut Choices<'a>,
        census: &Census,
    ) -> Self {
        let group = template.group;
        let matches = snapshot.hints.matches(group);
        let in_kept_table =
            snapshot.keeps_table(settings.preset).then(|| snapshot.tiers(settings.preset).matches(group));
        let tier = in_kept_table
            .as_ref()
            .unwrap_or(&matches)
            .tier()
            .map(|hint| Tier { priority: hint.value, pattern: hint.pattern.clone() });
        let nodes = census.of_group(&group.name).iter().map(|alike| u64::from(alike.count)).sum();
        // A snapshot of the first release counts nodes, but has none of their taints.
        let has_unrecorded_nodes = nodes > 0 && snapshot.node_traits.is_empty();
        let mut candidate = Self {
            group,
            prices: Prices::of_group(snapshot, group, template.os),
            now: snapshot.now,
            matches,
            markets: Vec::new(),
            demoted_by: None,
            pin: None,
            is_unproven_arm64: false,
            ranked: RankedGroup {
                name: group.name.clone(),
                priority: 0,
                tier,
                score: 0,
                state: State::Healthy,
                market: group.next_market(),
                on_demand_percent: group.on_demand_percent(),
                types: group.types.clone(),
                zones: group.zones.clone(),
                nodes,
                // Nodes are watched, and so are often newer than the listed size.
                at_maximum: group.room(&snapshot.catalog) == 0 || nodes >= group.max_size.into(),
                taints: template.taints().to_vec(),
                has_unknown_taints: settings.preset == Preset::Balanced
                    && template.is_incomplete()
                    && template.taints().is_empty()
                    && !has_unrecorded_nodes,
                hourly_price: None,
                unit_price: None,
                requested_unit_price: None,
                os: template.os,
                terms: Vec::with_capacity(8),
                holds: Vec::new(),
                assumptions: Default::default(),
                overridden_by: None,
                warnings: group.steering().warnings.clone(),
                class: template.class,
                uses_reservations: group.steering().use_reservations,
                returns_to_spot: false,
                is_drained: false,
                consolidates: false,
                entry: Entry::None,
            },
            template,
        };
        candidate.ranked.add(Term::new(Reason::Base, settings.base_priority as f64));
        if let Some(why) = candidate.why_unreadable() {
            candidate.ranked.state = State::Unreadable;
            candidate.ranked.warnings.push(format!("ranked last: {why}"));
        } else {
            let markets: Vec<_> = match settings.preset {
                Preset::Classic => vec![(group.next_market(), 100)],
                Preset::Balanced => group.markets().collect(),
            };
            for (market, percent) in markets {
                let buyer = Buyer { group, os: candidate.ranked.os, market, catalog: &snapshot.catalog };
                candidate.markets.push(MarketPools::new(
                    buyer,
                    &candidate.template,
                    percent,
                    settings.preset,
                    holds,
                    choices,
                    census,
                ));
            }
            candidate.apply_holds();
        }
        candidate.apply_switches();
        candidate
    }

    /// The rules in force that select it, whatever their market.
    pub fn rules(&self) -> impl Iterator<Item = &'a Rule> {
        let template = &self.template;
        self.matches.rules().filter(|rule| {
            rule.is_in_force(self.now) && rule.conditions.allow_traits(template.class, template.os)
        })
    }

    /// Those that also select the market of its next instance.
    pub fn steering_rules(&self) -> Vec<&'a Rule> {
        self.rules().filter(|rule| rule.conditions.allow_market(self.ranked.market)).collect()
    }

    pub fn why_unreadable(&self) -> Option<&'a str> {
        let group = self.group;
        let no_pools = group.types.is_empty() || group.zones.is_empty();
        group.unreadable.as_deref().or(no_pools.then_some("it has no instance type or no zone"))
    }

    /// Whether one of its markets is held, and the other is not.
    pub fn is_partly_held(&self) -> bool {
        self.ranked.state == State::Held && self.markets.iter().any(|bought| !bought.is_held)
    }

    /// A blended group that can still launch most of its instances stays healthy until it fails itself.
    fn apply_holds(&mut self) {
        let holds = &mut self.ranked.holds;
        holds.extend(self.markets.iter().flat_map(|bought| bought.holds.iter().cloned()));
        holds.sort_by(|a, b| a.reach.cmp(&b.reach));
        holds.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let held = || self.markets.iter().filter(|bought| bought.is_held);
        let causes = || held().flat_map(|bought| &bought.holds);
        if held().map(|bought| bought.percent).sum::<u8>() >= 50
            || causes().any(|hold| hold.failed.contains(&self.group.name))
        {
            let last_to_end = causes().rev().max_by_key(|hold| hold.until.unwrap_or(Timestamp::MAX));
            (self.demoted_by, self.ranked.state) = (last_to_end.cloned(), State::Held);
        }
    }

    /// The last rule wins, also over a tag.
    fn apply_switches(&mut self) {
        let mut disabled_by = self.group.steering().disabled.then_some("its ca-priority-helper/enabled tag");
        let mut drained_by = None;
        for rule in self.steering_rules() {
            match rule.effect {
                Effect::Drain(drains) => drained_by = drains.then_some(&*rule.summary),
                Effect::Enabled(is_enabled) => disabled_by = (!is_enabled).then_some(&rule.summary),
                Effect::ReturnToSpot(returns) => self.ranked.returns_to_spot = returns,
                Effect::Consolidate(consolidates) => self.ranked.consolidates = consolidates,
                Effect::UseReservations(uses_them) => self.ranked.uses_reservations = uses_them,
                _ => {}
            }
        }
        // The autoscaler would otherwise go on buying the very nodes that are being emptied.
        self.ranked.is_drained = drained_by.is_some();
        if let Some(cause) = drained_by.or(disabled_by) {
            self.ranked.state = State::Disabled;
            self.ranked.overridden_by = Some(format!("left at priority 0 by {cause}"));
        }
    }
}
