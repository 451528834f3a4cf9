//! Commitments whose share nobody has stated. They keep on-demand nodes from being given up, and change no price.

use crate::{inputs::snapshot::Snapshot, model::*};
use serde::Serialize;
use std::collections::BTreeMap;

/// For a hint whose plan has no rates that could be read. A one-year Compute Savings Plan gives about this.
const USUAL_DISCOUNT: f64 = 0.27;

#[derive(Clone)]
pub enum Unstated<'a> {
    /// They have not been read yet, or the hint that states them is faulty, so any on-demand node may be paid for.
    Unknown,
    /// Empty where the hint `commitments` has settled it.
    Found(Vec<&'a Owned>),
}

/// For the first lines of any output that has dollars in it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommitmentNotice {
    pub text: String,
    /// To paste into the hints.
    pub hint: Option<String>,
    pub keeps_nodes: bool,
}

fn on_demand_nodes(snapshot: &Snapshot) -> impl Iterator<Item = (Os, &InstanceType, &NodeCount)> {
    let on_demand = snapshot.nodes.iter().filter(|alike| alike.market != Some(Market::Spot));
    on_demand.filter_map(|alike| Some((alike.os.unwrap_or_default(), alike.instance_type.as_ref()?, alike)))
}

impl<'a> Unstated<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let owned = &snapshot.owned_commitments;
        if snapshot.has_faulty_commitments() {
            Self::Unknown
        } else if snapshot.hints.settles_commitments(snapshot.now) {
            Self::Found(Vec::new())
        } else if owned.is_awaited() {
            Self::Unknown
        } else {
            Self::Found(owned.found.iter().filter(|one| one.ends > snapshot.now).collect())
        }
    }

    /// Of an on-demand node.
    pub fn could_cover(&self, os: Os, instance_type: &InstanceType, zone: Option<&Zone>) -> bool {
        match self {
            Self::Unknown => true,
            Self::Found(all) => all.iter().any(|one| one.could_cover(os, instance_type, zone)),
        }
    }

    /// The nodes that they could cover.
    pub fn nodes(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (Os, &'a InstanceType, &'a NodeCount)> {
        on_demand_nodes(snapshot).filter(|(os, name, alike)| self.could_cover(*os, name, alike.zone.as_ref()))
    }

    /// An hour's list price of those nodes.
    pub fn hourly_list_price(&self, snapshot: &'a Snapshot) -> f64 {
        let price = |(os, name, alike): (Os, _, &NodeCount)| {
            Some(snapshot.catalog.on_demand(os, name)?.hourly() * f64::from(alike.count))
        };
        numbers::sum(self.nodes(snapshot).filter_map(price))
    }
}

/// What it spends on each dollar of the list price of the nodes that it could cover. `None` without its rates.
fn share_of_list_price(owned: &Owned, snapshot: &Snapshot) -> Option<f64> {
    let share =
        |(os, name, _)| Some(owned.rate(os, name)?.hourly() / snapshot.catalog.on_demand(os, name)?.hourly());
    let shares = Vec::from_iter(Unstated::Found(vec![owned]).nodes(snapshot).filter_map(share));
    numbers::ratio(numbers::sum(shares.iter().copied()), shares.len() as f64)
}

/// One entry for all that have the same terms. Its share is no more than this cluster's nodes could use.
fn entry(alike: &[&Owned], snapshot: &Snapshot) -> Option<String> {
    let (first, ends) = (alike.first()?, alike.iter().map(|one| one.ends).max()?);
    let those = Unstated::Found(alike.to_vec());
    let share = share_of_list_price(first, snapshot);
    let discount = share.map_or(USUAL_DISCOUNT, |share| 1.0 - share).clamp(0.0, 0.99);
    let usable = Some(those.hourly_list_price(snapshot) * (1.0 - discount)).filter(|usable| *usable > 0.0);
    let hourly = numbers::sum(alike.iter().map(|one| one.hourly)).min(usable.unwrap_or(f64::MAX)).max(0.01);

    let types = match &first.types {
        CoveredTypes::All => None,
        CoveredTypes::Family(family) => Some(format!("{family}.*")),
        CoveredTypes::One(name) => Some(name.to_string()),
    };
    let conditions = [
        types.map(|types| format!("instanceType: {}", text::quoted(&types))),
        first.zone.as_ref().map(|zone| format!("zone: {}", text::quoted(zone))),
        first.os.map(|os| format!("os: {os}")),
    ];
    let conditions = Vec::from_iter(conditions.into_iter().flatten()).join(", ");
    let matched = if conditions.is_empty() { conditions } else { format!(", match: {{{conditions}}}") };
    let until = if ends == jiff::Timestamp::MAX {
        String::new()
    } else {
        format!(", until: {}", ends.strftime("%F"))
    };
    let guess = if share.is_none() { " # check the discount, which could not be read" } else { "" };
    Some(format!("  - {{hourly: {hourly:.2}, discount: {:.0}%{matched}{until}}}{guess}\n", discount * 100.0))
}

fn about_found(found: &[&Owned], snapshot: &Snapshot, kept: &str) -> CommitmentNotice {
    let (mut by_terms, mut by_kind) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, f64>::new());
    for one in found {
        by_terms.entry((one.kind, &one.types, &one.zone, one.os)).or_default().push(*one);
        *by_kind.entry(one.kind).or_default() += one.hourly;
    }
    let owned = by_kind.iter().map(|(kind, hourly)| match kind {
        CommitmentKind::SavingsPlan => format!("${hourly:.2} an hour of Savings Plans"),
        CommitmentKind::ReservedInstances => format!("${hourly:.2} an hour of Reserved Instances"),
    });
    let unknown = match snapshot.hints.commitments.iter().find(|one| !one.is_in_force(snapshot.now)) {
        Some(ended) => format!("In your hints, {} has ended, so", ended.summary),
        None => "AWS does not tell this cluster's share, so costs here are without that, and".to_owned(),
    };
    let text = format!(
        "This account has {}. {unknown} {kept}. \
         State the share with this hint, lowered by what other workloads use, or give commitments: [] if none applies",
        Vec::from_iter(owned).join(" and ")
    );
    let entries = String::from_iter(by_terms.values().filter_map(|alike| entry(alike, snapshot)));
    CommitmentNotice { text, hint: Some(format!("commitments:\n{entries}")), keeps_nodes: true }
}

impl CommitmentNotice {
    /// `None` where the hints have settled it, or no node runs on demand.
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        on_demand_nodes(snapshot).next()?;
        let unstated = Unstated::of(snapshot);
        let count = unstated.nodes(snapshot).map(|(.., alike)| alike.count as usize).sum();
        let kept = format!(
            "no move or advice gives up the {} that it could cover",
            text::counted(count, "on-demand node")
        );
        let plain = |text: String| Some(Self { text, hint: None, keeps_nodes: count > 0 });
        let assumes_none = |why: &str| {
            plain(format!(
                "These figures assume no Savings Plan or Reserved Instances: {why}. State any in the hint commitments, or give commitments: []"
            ))
        };
        match (unstated, &snapshot.owned_commitments.reading) {
            _ if snapshot.has_faulty_commitments() => {
                plain(format!("Until the hint commitments is mended, {kept}"))
            }
            _ if snapshot.hints.settles_commitments(snapshot.now) => None,
            (Unstated::Unknown, _) => {
                plain(format!("Until AWS has said whether there is a Savings Plan, {kept}"))
            }
            (Unstated::Found(mut found), _) if count > 0 => {
                found.retain(|one| Unstated::Found(vec![one]).nodes(snapshot).next().is_some());
                Some(about_found(&found, snapshot, &kept))
            }
            _ if snapshot.hints.commitments.iter().any(|one| one.is_in_force(snapshot.now)) => None,
            (_, CommitmentsReading::Failed(why)) => assumes_none(why),
            (_, CommitmentsReading::Whole) => assumes_none(
                "this account has none for these nodes, and those of another account in your organisation cannot be seen",
            ),
            _ => assumes_none("AWS was not asked about them"),
        }
    }
}
