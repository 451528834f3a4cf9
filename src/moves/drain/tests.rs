//! On the realistic fleet of `tests/data`, with nodes and pods made to order.

use super::*;
use crate::{
    model::*,
    ranking::{hints::Hints, snapshot::SnapshotFile},
};
use std::sync::Arc;

pub struct Case {
    pub snapshot: Snapshot,
    pub nodes: Vec<(String, Node, Residents)>,
    purpose: Purpose,
}

pub fn pod(millicpu: u64, gib: u64) -> PodShape {
    PodShape::plain(millicpu, gib * 1024)
}

fn tolerating(key: Option<&str>, shape: PodShape) -> PodShape {
    PodShape { tolerations: vec![Toleration { key: key.map(Into::into), ..Toleration::default() }], ..shape }
}

impl Case {
    pub fn new() -> Self {
        let zipped =
            flate2::read::GzDecoder::new(&include_bytes!("../../../tests/data/eks-fleet.json.gz")[..]);
        let mut snapshot = SnapshotFile::parse(&std::io::read_to_string(zipped).unwrap()).unwrap().inputs;
        let seen = |group: &Group| {
            let market = if group.next_market() == Market::Spot { "SPOT" } else { "ON_DEMAND" };
            let os = if group.name.contains("windows") { "windows" } else { "linux" };
            let labels = [("eks.amazonaws.com/capacityType", market), (OS_LABEL, os)]
                .map(|(key, value)| Arc::new((key.into(), value.into())));
            (
                group.name.clone(),
                SharedTraits {
                    labels: labels.into(),
                    taints: group.tags.template().taints.clone(),
                    ..SharedTraits::default()
                },
            )
        };
        snapshot.node_traits =
            Arc::new(snapshot.groups.iter().filter(|group| group.desired > 0).map(seen).collect());
        let prices = Arc::make_mut(&mut snapshot.catalog.on_demand_prices);
        prices.insert(Os::Windows, prices[&Os::Linux].clone());
        Self { snapshot, nodes: Vec::new(), purpose: Purpose::DrainByHand }
    }

    pub fn edit(mut self, part_of_name: &str, edit: impl Fn(&mut Group)) -> Self {
        Arc::make_mut(&mut self.snapshot.groups)
            .iter_mut()
            .filter(|group| group.name.contains(part_of_name))
            .for_each(edit);
        self
    }

    pub fn hints(mut self, text: &str) -> Self {
        self.snapshot.hints = Arc::new(Hints::from_file(text));
        self
    }

    pub fn node(mut self, part_of_name: &str, pods: &[PodShape]) -> Self {
        let group = self.snapshot.groups.iter().find(|group| group.name.contains(part_of_name)).unwrap();
        let node = Node {
            nodegroup: group.nodegroup().map(Into::into),
            instance_type: Some(group.types[0].clone()),
            zone: Some(group.zones[0].clone()),
            created: Some(jiff::Timestamp::UNIX_EPOCH),
            ..Node::default()
        };
        let name = PodName { namespace: "a".into(), name: "b".into() };
        let pods = pods
            .iter()
            .map(|shape| Resident {
                name: name.clone(),
                shape: shape.clone().into(),
                anchor: None,
                uid: PodUid::default(),
                origin: PodOrigin::default(),
            })
            .collect();
        self.nodes.push((
            format!("node-{}", self.nodes.len()),
            node,
            Residents { pods, ..Residents::default() },
        ));
        self
    }

    /// For each node, the group that it moves to, or why it stays.
    pub fn verdicts(&self) -> Vec<String> {
        let decision = Decision::new(self.snapshot.clone(), Settings::default());
        let running =
            Running::all(self.nodes.iter().map(|(name, node, _)| (&**name, node)), &decision.snapshot.groups);
        let residents = |name: &str| self.nodes.iter().find(|node| node.0 == name).map(|node| &node.2);
        let told = |(_, verdict): (_, Verdict)| {
            decision
                .names()
                .within(verdict.map_or_else(|blocker| blocker.to_string(), |to| format!("to {}", to.to)))
        };
        Planner::new(&decision, self.purpose)
            .judge_all(running, residents, |_| None)
            .into_iter()
            .map(told)
            .collect()
    }

    #[track_caller]
    pub fn says(&self, expected: &str) {
        let verdicts = self.verdicts();
        assert!(
            verdicts.iter().all(|verdict| verdict.contains(expected)),
            "wanted {expected:?}, got {verdicts:?}"
        );
    }
}

const FALLBACK: &str = "od-fallback-2xl";

#[test]
fn a_fallback_node_moves_and_a_small_discount_does_not_hide_it() {
    let case = || Case::new().node(FALLBACK, &[pod(3000, 8), pod(3000, 8)]);
    case().says("to spot-");
    case().hints("rules: [{match: {market: on-demand}, discount: 28%}]").says("to spot-");
    case().hints("rules: [{match: {market: on-demand}, discount: 90%}]").says("no cheaper group");
    case().hints("tiers: {9: od-fallback, 1: '.*'}").says("no cheaper group");
}

#[test]
fn pods_go_only_where_they_surely_run() {
    let selecting = |key, value, shape| PodShape { selector: vec![Requirement::equals(key, value)], ..shape };
    let gpu = PodShape {
        requests: Amounts { other: [("nvidia.com/gpu".into(), 1)].into(), ..pod(1000, 4).requests },
        ..pod(0, 0)
    };
    for (group, shape, expected) in [
        ("windows", tolerating(None, pod(1000, 2)), "no cheaper group"),
        (
            "od-fallback-mem",
            selecting("eks.amazonaws.com/capacityType", "ON_DEMAND", pod(1000, 48)),
            "the pods ask for another eks.amazonaws.com/capacityType",
        ),
        ("od-fallback-mem", pod(1000, 48), "to spot-"),
        ("gpu-od-a10", tolerating(None, gpu), "gpu-spot-a10 will not do"),
        ("stateful-a", tolerating(None, pod(1000, 2)), "other taints"),
        ("system", tolerating(None, pod(100, 1)), "other taints"),
        (FALLBACK, selecting("topology.kubernetes.io/zone", "us-east-1b", pod(1000, 2)), "to spot-zonal-b"),
    ] {
        Case::new().node(group, &[shape]).says(expected);
    }
    let large = Case::new().node("od-fallback-mem", &[pod(1000, 48)]).verdicts();
    assert!(large[0].contains("mem") || large[0].contains("4xl"), "{large:?}");
}

#[test]
fn a_tainted_group_takes_only_pods_that_name_its_taint() {
    let only_ci = || {
        Case::new().edit("-spot-", |group| group.max_size = if group.name.contains("-ci-") { 60 } else { 0 })
    };
    let cheap_ci = "rules: [{match: {name: -ci-}, discount: 50%}]";
    only_ci().hints(cheap_ci).node(FALLBACK, &[tolerating(None, pod(1000, 2))]).says("no room left");
    only_ci()
        .hints(cheap_ci)
        .node(FALLBACK, &[tolerating(Some("dedicated"), pod(1000, 2))])
        .says("to spot-ci");
}

#[test]
fn no_two_nodes_count_on_the_same_room_or_take_their_group_below_its_minimum() {
    let three = || (0..3).fold(Case::new(), |case, _| case.node(FALLBACK, &[pod(7000, 8)]));
    let moving = |case: Case| case.verdicts().iter().filter(|verdict| verdict.starts_with("to ")).count();
    assert_eq!(moving(three()), 3);
    assert_eq!(
        moving(three().edit("-spot-", |group| group.max_size =
            group.desired + u32::from(group.name.contains("gp-2xl")))),
        1
    );
    assert_eq!(moving(three().edit(FALLBACK, |group| group.min_size = 1)), 2);
    assert_eq!(moving(three().edit(FALLBACK, |group| group.purchase.on_demand_base = 2)), 1);
}

#[test]
fn a_held_group_is_no_target() {
    let case = Case::new()
        .node(FALLBACK, &[pod(1000, 2)])
        .edit("-spot-", |group| group.stopped = Some(Stopped::LaunchSuspended));
    case.says("it is held (launches suspended)");
}

#[test]
fn a_return_has_further_blockers() {
    const RULE: &str = "rules: [{match: {market: on-demand}, returnToSpot: true}]";
    let least_age = SignedDuration::from_mins(30);
    let case = |edit: fn(&mut Case)| {
        let mut case = Case {
            purpose: Purpose::Return { least_age },
            ..Case::new().hints(RULE).node(FALLBACK, &[pod(1000, 2)])
        };
        edit(&mut case);
        case
    };
    fn wait(case: &mut Case, shape: PodShape) {
        Arc::make_mut(&mut case.snapshot.demand).waiting.push(WaitingPods {
            shape: shape.into(),
            count: 1,
            since: case.snapshot.now,
        });
    }
    case(|_| {}).says("to spot-");
    case(|_| {}).hints("").says("no returnToSpot rule selects its group; moving it would save $");
    case(|_| {})
        .hints("rules: [{match: {}, returnToSpot: true}, {match: {name: fallback}, returnToSpot: false}]")
        .says("no returnToSpot rule");
    case(|case| case.nodes[0].1.created = Some(case.snapshot.now - SignedDuration::from_mins(29)))
        .says("younger than");
    case(|case| case.nodes[0].2.pods.clear()).says("no pod to move");
    case(|case| case.nodes[0].2.pods[0].anchor = Some(Anchor::SystemPod)).says("kube-system");
    case(|case| wait(case, pod(500, 1))).says("other pods are waiting");
    case(|case| wait(case, tolerating(Some(PLACEHOLDER_KEY), pod(500, 1)))).says("to spot-");
    case(|case| {
        Arc::make_mut(&mut case.snapshot.node_traits).values_mut().for_each(|traits| traits.labels.clear())
    })
    .says("no label marks");
    let reserve = |case: &mut Case| {
        let node = &case.nodes[0].1;
        let (instance_type, zone) = node.instance_type.clone().zip(node.zone.clone()).unwrap();
        case.snapshot.reservations = Arc::new(vec![Reservation {
            instance_type,
            zone,
            os: Os::Linux,
            available: 0,
            id: None,
            must_be_named: false,
            placement_group: None,
        }]);
    };
    case(reserve).says("capacity reservation");
}
