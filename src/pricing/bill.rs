//! What on-demand nodes cost together, once Savings Plans and Reserved Instances are applied in AWS's order.

use super::{NodePrice, Prices};
use crate::{
    inputs::{
        hints::{Commitment, Scope},
        snapshot::Snapshot,
    },
    model::*,
};
use foldhash::HashMap;
use std::collections::BTreeMap;

/// Dollars an hour below this are rounding errors.
const NOTHING: f64 = 1e-9;
/// AWS rounds each rate, so those of one family differ by about this share of the list price.
const SAME_RATE: f64 = 0.002;

/// A set of commitments, as one bit for the number of each.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CoveredBy(u64);

impl CoveredBy {
    pub(super) fn all<'a>(commitments: impl Iterator<Item = &'a Commitment>) -> Self {
        Self(commitments.fold(0, |bits, one| bits | 1 << (one.number - 1)))
    }

    fn has(self, commitment: &Commitment) -> bool {
        self.0 & Self::all([commitment].into_iter()).0 != 0
    }
}

/// Nodes that the same commitments cover, at the same rates.
type Alike<'a> = (CoveredBy, Option<(Os, &'a InstanceType)>);

impl<'a> NodePrice<'a> {
    fn alike(&self) -> Alike<'a> {
        (self.covered_by, self.product)
    }
}

/// A stated commitment, with the one that AWS lists on the same terms.
#[derive(Clone, Copy)]
struct Stated<'a> {
    hint: &'a Commitment,
    owned: Option<&'a Owned>,
}

impl<'a> Stated<'a> {
    fn of(hint: &'a Commitment, snapshot: &'a Snapshot) -> Self {
        let matches = |name: &InstanceType, zone: &Option<Zone>| {
            hint.conditions.allow_pool(Market::OnDemand, name, &zone.clone().unwrap_or_default())
        };
        let has_its_terms = |one: &&Owned| match (&one.types, hint.scope) {
            (CoveredTypes::All, scope) => scope == Scope::Any,
            (_, Scope::Any) => false,
            (CoveredTypes::One(name), _) => matches(name, &one.zone),
            (CoveredTypes::Family(family), _) => matches(&(*format!("{family}.xlarge")).into(), &one.zone),
        };
        let distance = |one: &&Owned| (one.hourly - hint.hourly).abs();
        let alike = snapshot.owned_commitments.found.iter().filter(has_its_terms);
        Self { hint, owned: alike.min_by(|a, b| distance(a).total_cmp(&distance(b))) }
    }

    /// Only a Compute Savings Plan covers every type, and only Reserved Instances are for one zone.
    fn kind(&self) -> Option<CommitmentKind> {
        self.owned.map(|owned| owned.kind).or(match self.hint.scope {
            Scope::Any => Some(CommitmentKind::SavingsPlan),
            Scope::Zone => Some(CommitmentKind::ReservedInstances),
            Scope::Types => None,
        })
    }

    /// What it spends on each dollar of list price: by its real rate, or else by its stated discount.
    fn rate(&self, (_, product): &Alike, catalog: &Catalog) -> f64 {
        let real = || {
            let (os, name) = (*product)?;
            Some(self.owned?.rate(os, name)?.hourly() / catalog.on_demand(os, name)?.hourly())
        };
        real().unwrap_or(1.0 - self.hint.discount)
    }
}

/// The hourly sums of some alike nodes.
#[derive(Clone, Copy, Default)]
struct Usage {
    list: f64,
    /// After `discount` rules, which hold for what no commitment pays for.
    paid: f64,
}

#[derive(Clone)]
pub struct Bill<'a> {
    /// Those in force, in the order in which AWS applies them.
    commitments: Vec<Stated<'a>>,
    usage: BTreeMap<Alike<'a>, Usage>,
    catalog: &'a Catalog,
}

/// How a bill's commitments are spent. Each goes to the nodes on which it saves the most, and evenly among equals.
pub struct Coverage<'a> {
    /// In the order of the hint.
    pub commitments: Vec<CommitmentUse>,
    shares: BTreeMap<Alike<'a>, Share>,
}

#[derive(Clone, Copy)]
struct Share {
    uncovered: f64,
    /// What commitments spend on each dollar of list price.
    spent: f64,
}

impl Share {
    const NONE_COVERED: Self = Self { uncovered: 1.0, spent: 0.0 };
}

impl<'a> Bill<'a> {
    /// Of all the cluster's nodes, whatever their group. One whose market nothing tells is taken to be on-demand.
    pub fn of_cluster(snapshot: &'a Snapshot) -> Self {
        let stated = snapshot
            .hints
            .commitments
            .iter()
            .filter(|one| one.is_in_force(snapshot.now) && snapshot.could_use(one));
        let mut commitments = Vec::from_iter(stated.map(|one| Stated::of(one, snapshot)));
        commitments.sort_by(|a, b| {
            a.hint.scope.cmp(&b.hint.scope).then(b.hint.discount.total_cmp(&a.hint.discount))
        });
        let mut bill = Self { commitments, usage: BTreeMap::new(), catalog: &snapshot.catalog };
        if bill.has_commitments() {
            for (_, price, count) in priced_nodes(snapshot, &[Market::OnDemand]) {
                price.into_iter().for_each(|price| bill.add(price, count));
            }
        }
        bill
    }

    pub fn has_commitments(&self) -> bool {
        !self.commitments.is_empty()
    }

    /// A negative number of `nodes` takes them off.
    pub fn add(&mut self, price: NodePrice<'a>, nodes: f64) {
        let Usage { list, paid } = self.usage.entry(price.alike()).or_default();
        (*list, *paid) = ((*list + price.list * nodes).max(0.0), (*paid + price.paid() * nodes).max(0.0));
    }

    pub fn with(&self, price: NodePrice<'a>, nodes: f64) -> Self {
        let mut changed = self.clone();
        changed.add(price, nodes);
        changed
    }

    pub fn coverage(&self) -> Coverage<'a> {
        let mut shares: BTreeMap<_, _> = self.usage.keys().map(|key| (*key, Share::NONE_COVERED)).collect();
        let mut commitments = Vec::new();
        for stated in &self.commitments {
            let covered =
                shares.iter_mut().zip(self.usage.values()).filter(|((key, _), _)| key.0.has(stated.hint));
            let mut covered = Vec::from_iter(
                covered.map(|((key, share), usage)| (stated.rate(key, self.catalog), share, usage.list)),
            );
            covered.sort_by(|a, b| a.0.total_cmp(&b.0));
            let Commitment { number, hourly, .. } = *stated.hint;
            let mut hourly_used = 0.0;
            for equals in covered.chunk_by_mut(|a, b| b.0 - a.0 < SAME_RATE) {
                let wanted =
                    numbers::sum(equals.iter().map(|(rate, share, list)| share.uncovered * list * rate));
                let spent = (hourly - hourly_used).clamp(0.0, wanted.max(0.0));
                for (rate, share, _) in equals.iter_mut().filter(|_| wanted > 0.0) {
                    let taken = share.uncovered * spent / wanted;
                    **share =
                        Share { uncovered: share.uncovered - taken, spent: share.spent + taken * *rate };
                }
                hourly_used += spent;
            }
            let (summary, kind) = (stated.hint.summary.clone(), stated.kind());
            commitments.push(CommitmentUse { number, summary, kind, hourly, hourly_used });
        }
        commitments.sort_by_key(|one| one.number);
        Coverage { commitments, shares }
    }

    /// The share of that many more nodes' price that commitments have room for.
    pub fn room_for(&self, price: NodePrice<'a>, nodes: f64) -> f64 {
        let uncovered = |bill: &Self| -> f64 {
            let shares = bill.coverage().shares;
            shares.values().zip(bill.usage.values()).map(|(share, usage)| share.uncovered * usage.list).sum()
        };
        1.0 - (uncovered(&self.with(price, nodes)) - uncovered(self)) / (price.list * nodes)
    }

    /// Whether more of some commitment would go unused without this node.
    pub fn needs(&self, price: NodePrice<'a>) -> bool {
        price.covered_by != CoveredBy::default()
            && self.with(price, -1.0).coverage().hourly_unused() > self.coverage().hourly_unused() + NOTHING
    }
}

/// Each set of alike nodes in those markets, with its price and how many they are.
pub(super) fn priced_nodes<'a>(
    snapshot: &'a Snapshot,
    markets: &[Market],
) -> Vec<(Pool, Option<NodePrice<'a>>, f64)> {
    let groups = HashMap::from_iter(snapshot.groups.iter().map(|group| (&group.name, group)));
    let (blends, mut all) = (unlabelled_blends(snapshot), Vec::new());
    for alike in snapshot.nodes.iter() {
        let Some(instance_type) = &alike.instance_type else { continue };
        let group = alike.group.as_ref().and_then(|name| groups.get(name).copied());
        let own_share = if alike.market == Some(Market::Spot) { 0.0 } else { 1.0 };
        let on_demand = group.and_then(|group| blends.get(&group.name).copied()).unwrap_or(own_share);
        for &market in markets {
            let share = if market == Market::OnDemand { on_demand } else { 1.0 - on_demand };
            if share > 0.0 {
                let pool = Pool {
                    market,
                    instance_type: instance_type.clone(),
                    zone: alike.zone.clone().unwrap_or_default(),
                };
                let price =
                    Prices::of_node(snapshot, group, &pool, alike.os.unwrap_or_default()).of_pool(&pool);
                all.push((pool, price, share * f64::from(alike.count)));
            }
        }
    }
    all
}

/// The on-demand share of each group that buys in both markets, where its nodes are all counted in one for lack of labels.
fn unlabelled_blends(snapshot: &Snapshot) -> HashMap<&GroupName, f64> {
    let blends = snapshot.groups.iter().filter(|group| group.purchase.is_blended());
    let share = |group: &Group| {
        let own = || snapshot.nodes.iter().filter(|alike| alike.group.as_ref() == Some(&group.name));
        let all: u32 = own().map(|alike| alike.count).sum();
        let is_unlabelled = all > 0 && own().all(|alike| alike.market == Some(group.usual_market()));
        is_unlabelled.then(|| f64::from(group.purchase.on_demand_among(all)) / f64::from(all))
    };
    blends.filter_map(|group| Some((&group.name, share(group)?))).collect()
}

impl<'a> Coverage<'a> {
    /// A node's part of an hour's bill: its share of the commitments, and the rest of its price.
    pub fn cost_of(&self, price: NodePrice<'a>) -> f64 {
        let share = self.shares.get(&price.alike()).unwrap_or(&Share::NONE_COVERED);
        share.uncovered * price.paid() + share.spent * price.list
    }

    /// The part of the bill that is no node's.
    pub fn hourly_unused(&self) -> f64 {
        self.commitments.iter().map(CommitmentUse::hourly_unused).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::hints::{Hints, Key};
    use std::sync::Arc;

    /// Every node lists at $1 an hour.
    fn cluster(commitments: &str, rules: &str, nodes: &[(Market, &str, u32)]) -> Snapshot {
        let hints =
            Hints::from_texts(&[(Key::Commitments, commitments.into()), (Key::Rules, rules.into())].into());
        assert_eq!(hints.problems, []);
        let alike = |&(market, name, count): &(Market, &str, u32)| NodeCount {
            group: None,
            market: Some(market),
            instance_type: Some(name.into()),
            zone: Some("a".into()),
            os: None,
            count,
        };
        let mut snapshot = Snapshot {
            hints: hints.into(),
            nodes: Arc::new(nodes.iter().map(alike).collect()),
            ..Snapshot::default()
        };
        let prices = ["m5.large", "r6i.large"].map(|name| (name.into(), 1.0.try_into().unwrap()));
        Arc::make_mut(&mut snapshot.catalog.on_demand_prices).entry(Os::Linux).or_default().extend(prices);
        snapshot
    }

    fn price<'a>(snapshot: &'a Snapshot, name: &str) -> NodePrice<'a> {
        let pool = Pool { market: Market::OnDemand, instance_type: name.into(), zone: "a".into() };
        Prices::of_node(snapshot, None, &pool, Os::Linux).of_pool(&pool).unwrap()
    }

    const PLAN: &str = "- {hourly: 1.75, discount: 50%}";

    #[test]
    fn a_node_is_free_while_a_plan_has_room_and_costs_its_list_price_once_it_is_full() {
        for (nodes, bill, next, is_needed) in
            [(2, 1.75, 0.0, true), (3, 1.75, 0.5, true), (4, 2.25, 1.0, true), (5, 3.25, 1.0, false)]
        {
            let snapshot = cluster(PLAN, "", &[(Market::OnDemand, "m5.large", nodes)]);
            let (all, node) = (Bill::of_cluster(&snapshot), price(&snapshot, "m5.large"));
            let by_node = f64::from(nodes) * all.coverage().cost_of(node) + all.coverage().hourly_unused();
            assert!((by_node - bill).abs() < NOTHING, "{nodes}: {by_node}");
            assert!((1.0 - all.room_for(node, 1.0) - next).abs() < NOTHING, "{nodes}");
            assert_eq!(all.needs(node), is_needed, "{nodes}");
        }
    }

    #[test]
    fn a_plan_for_one_family_goes_before_a_compute_plan_and_spot_draws_on_neither() {
        let plans = "- {hourly: 2, discount: 50%}\n- {hourly: 1.5, discount: 25%, match: {instanceType: 'r6i.*'}}\n\
                     - {hourly: 9, discount: 60%, until: 1960-01-01}";
        let nodes = [
            (Market::OnDemand, "r6i.large", 3),
            (Market::OnDemand, "m5.large", 1),
            (Market::Spot, "m5.large", 9),
        ];
        let used = Bill::of_cluster(&cluster(plans, "", &nodes)).coverage().commitments;
        let cents = used.iter().map(|one| (one.hourly_used * 100.0).round());
        assert_eq!(Vec::from_iter(cents), [100.0, 150.0]);
    }

    #[test]
    fn a_plan_goes_first_to_the_family_on_which_its_real_rate_saves_the_most() {
        let nodes = [(Market::OnDemand, "m5.large", 2), (Market::OnDemand, "r6i.large", 2)];
        let mut snapshot = cluster("- {hourly: 2, discount: 10%}", "", &nodes);
        let rates = [("m5.large", 0.8), ("r6i.large", 0.6)]
            .map(|(name, rate)| (name.into(), rate.try_into().unwrap()));
        let (kind, types, ends) = (CommitmentKind::SavingsPlan, CoveredTypes::All, jiff::Timestamp::MAX);
        let plan = Owned {
            kind,
            hourly: 50.0,
            types,
            zone: None,
            os: None,
            ends,
            rates: [(Os::Linux, rates.into())].into(),
        };
        Arc::make_mut(&mut snapshot.owned_commitments).found.push(plan);
        let coverage = Bill::of_cluster(&snapshot).coverage();
        let cents =
            ["r6i.large", "m5.large"].map(|name| (coverage.cost_of(price(&snapshot, name)) * 100.0).round());
        assert_eq!(cents, [60.0, 90.0]);
    }

    #[test]
    fn a_discount_rule_holds_for_what_the_plan_leaves() {
        let snapshot = cluster(PLAN, "- {match: {}, discount: 10%}", &[(Market::OnDemand, "m5.large", 5)]);
        let (bill, node) = (Bill::of_cluster(&snapshot), price(&snapshot, "m5.large"));
        assert!((5.0 * bill.coverage().cost_of(node) - (1.75 + 1.5 * 0.9)).abs() < NOTHING);
    }

    #[test]
    fn the_discounts_of_other_nodes_are_no_room() {
        let snapshot = cluster(
            PLAN,
            "- {match: {instanceType: m5.*}, discount: 70%}",
            &[(Market::OnDemand, "m5.large", 5)],
        );
        assert!(Bill::of_cluster(&snapshot).room_for(price(&snapshot, "r6i.large"), 1.0).abs() < NOTHING);
    }

    #[test]
    fn a_group_that_buys_in_both_markets_counts_by_its_share_where_no_label_tells() {
        for (on_demand_percent, used) in [(30, 1.5), (50, 2.5)] {
            let purchase = Purchase { on_demand_percent, ..Purchase::only(Market::Spot) };
            let group = Group { name: "blend".into(), purchase, ..Group::default() };
            let mut snapshot =
                cluster("- {hourly: 9, discount: 50%}", "", &[(group.usual_market(), "m5.large", 10)]);
            Arc::make_mut(&mut snapshot.nodes)[0].group = Some(group.name.clone());
            snapshot.groups = vec![group].into();
            assert_eq!(Bill::of_cluster(&snapshot).coverage().commitments[0].hourly_used, used);
        }
    }
}
