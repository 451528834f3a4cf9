//! On-demand groups: cheaper types for them, and nodes whose pods could run on spot.

use crate::{
    model::*,
    recommendation::{
        alike_groups::{AlikeGroups, Member},
        change::Change,
        proposal::Proposal,
    },
};

/// A type must be cheaper by this share to be worth replacing the nodes.
const LEAST_SAVING: f64 = 0.05;

/// For each group, the cheapest current type of the same size and architecture that its zones offer.
pub fn cheaper_types(set: &AlikeGroups, so_far: &Proposal) -> Vec<Change> {
    let catalog = &so_far.snapshot.catalog;
    let price = |name: &InstanceType| catalog.on_demand(set.os, name).map(Price::hourly);
    let cheaper = |group: &Group| {
        // Local disks or a faster network were chosen on purpose, and no request of a pod tells of them.
        let own = group.types.first().filter(|own| own.is_c_m_or_r() && !own.has_extras())?;
        let (size, most) = (catalog.spec(own)?, price(own)? * (1.0 - LEAST_SAVING));
        let suits = |(name, spec): &(&InstanceType, &Spec)| {
            // EC2 has a spot price for a type only in the zones that offer it.
            let is_offered = catalog
                .spot(set.os, name)
                .is_some_and(|prices| group.zones.iter().all(|zone| prices.contains_key(zone)));
            (spec.vcpus, spec.arch) == (size.vcpus, size.arch)
                && spec.memory_gib >= size.memory_gib
                && spec.suits_any_pod(name)
                && is_offered
        };
        let priced = catalog
            .specs
            .iter()
            .filter(suits)
            .filter_map(|(name, _)| Some((name, price(name).filter(|price| *price <= most)?)));
        // An older generation is cheaper only for being slower.
        let best = priced
            .filter(|(name, _)| name.generation() >= own.generation())
            .min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((group.name.clone(), best.0.clone()))
    };
    let running = set
        .in_market(Market::OnDemand)
        .filter(|member| member.is_replaceable && !member.group.instances.is_empty());
    let changed = Vec::from_iter(running.filter_map(|member| cheaper(so_far.group(&member.group.name)?)));
    Vec::from_iter((!changed.is_empty()).then_some(Change::SwitchTypes(changed)))
}

/// One list for each fallback group that has nodes. The autoscaler keeps those while they are full, and the pods of any other drain fill them.
pub fn drains(set: &AlikeGroups, today: &Proposal) -> Vec<Vec<Change>> {
    let has_spot = set.in_market(Market::Spot).next().is_some();
    let is_fallback = |member: &&Member| {
        // A pod that may only run on demand needs a new node of this group.
        let can_grow = member.group.desired < member.group.max_size;
        has_spot && can_grow && member.is_replaceable && member.can_be_drained(today)
    };
    let fallbacks = set.in_market(Market::OnDemand).filter(is_fallback);
    fallbacks.map(|member| vec![Change::DrainGroup(member.group.name.clone())]).collect()
}
