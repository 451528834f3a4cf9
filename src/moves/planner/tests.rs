//! On the realistic fleet of `tests/data`, with nodes and pods made to order.

use super::{verdict::Verdict, *};
use crate::{
    inputs::{hints::Hints, snapshot::SnapshotFile},
    model::*,
};
use jiff::SignedDuration;
use std::sync::Arc;

pub struct Case {
    pub snapshot: Snapshot,
    pub nodes: Vec<(String, Node, Vec<Pod>)>,
    ignores_rules: bool,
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
        // All nodes that a test adds are in one zone.
        Arc::make_mut(&mut snapshot.groups)
            .iter_mut()
            .for_each(|group| group.is_zone_balancing_suspended = true);
        let prices = Arc::make_mut(&mut snapshot.catalog.on_demand_prices);
        prices.insert(Os::Windows, prices[&Os::Linux].clone());
        Self { snapshot, nodes: Vec::new(), ignores_rules: true }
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
        let name = format!("node-{}", self.nodes.len());
        // Marked safe, so that it needs no controller and no sibling.
        let pod = |(number, shape): (usize, &PodShape)| Pod {
            uid: format!("{name}-{number}").as_str().into(),
            node: Some(name.as_str().into()),
            spec: PodSpec {
                shape: shape.clone().into(),
                safe_to_evict: Some(SafeToEvict::True),
                ..PodSpec::default()
            }
            .into(),
            ..Pod::default()
        };
        let pods = pods.iter().enumerate().map(pod).collect();
        self.nodes.push((name, node, pods));
        self
    }

    /// For each node, the group that it moves to, or why it stays.
    pub fn verdicts(&self) -> Vec<String> {
        self.named_verdicts().into_iter().map(|(_, verdict)| verdict).collect()
    }

    fn named_verdicts(&self) -> Vec<(String, String)> {
        let names = ShortNames::new(&self.snapshot.groups);
        let blockers = |all: Vec<Blocker>| Vec::from_iter(all.iter().map(Blocker::explained)).join("; ");
        let told = |(node, verdict): (_, Verdict)| {
            (node, names.within(verdict.map_or_else(blockers, |to| format!("to {}", to.to.unwrap()))))
        };
        self.judged().into_iter().map(told).collect()
    }

    fn judged(&self) -> Vec<(String, Verdict)> {
        let decision = Decision::new(self.snapshot.clone(), Settings::default());
        let mut cluster = ClusterState { budgets: Some(Arc::default()), ..ClusterState::default() };
        for (name, node, pods) in &self.nodes {
            Arc::make_mut(&mut cluster.nodes).insert(name.as_str().into(), node.clone().into());
            pods.iter().for_each(|pod| _ = Arc::make_mut(&mut cluster.pods).insert(pod.clone()));
        }
        let situation = Situation::new(decision.into(), cluster, MoveSettings::default());
        let nodes = if self.ignores_rules {
            situation.returns_of_every_group()
        } else {
            situation.outlook_with_previews().nodes
        };
        nodes.into_iter().map(|one| (one.node.to_string(), one.verdict)).collect()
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
    case().hints("rules: [{match: {market: on-demand}, discount: 90%}]").says("no cheaper spot group");
    case().hints("tiers: {9: od-fallback, 1: '.*'}").says("no cheaper spot group");
}

#[test]
fn pods_go_only_where_they_surely_run() {
    let selecting = |key, value, shape| PodShape { selector: vec![Requirement::equals(key, value)], ..shape };
    let gpu = PodShape {
        requests: Amounts { other: [("nvidia.com/gpu".into(), 1)].into(), ..pod(1000, 4).requests },
        ..pod(0, 0)
    };
    for (group, shape, expected) in [
        ("windows", tolerating(None, pod(1000, 2)), "no cheaper spot group"),
        (
            "od-fallback-mem",
            selecting("eks.amazonaws.com/capacityType", "ON_DEMAND", pod(1000, 48)),
            "the pods ask for another eks.amazonaws.com/capacityType",
        ),
        ("od-fallback-mem", pod(1000, 48), "to spot-"),
        ("gpu-od-a10", tolerating(None, gpu), "gpu-spot-a10 will not do"),
        ("stateful-a", tolerating(None, pod(1000, 2)), "no cheaper spot group"),
        ("system", tolerating(None, pod(100, 1)), "no cheaper spot group"),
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
    let case = |edit: fn(&mut Case)| {
        let mut case =
            Case { ignores_rules: false, ..Case::new().hints(RULE).node(FALLBACK, &[pod(1000, 2)]) };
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
    case(|case| case.nodes[0].2.clear()).says("no pod to move");
    case(|case| Arc::make_mut(&mut case.nodes[0].2[0].spec).tolerates_cordon = true)
        .says("tolerates a cordon");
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

#[test]
fn only_the_nodes_beyond_a_commitment_move() {
    let mut case = (0..4).fold(Case::new(), |case, _| case.node(FALLBACK, &[pod(7000, 8)]));
    let pool = case.nodes[0].1.pool(Some(Market::OnDemand)).unwrap();
    let list = case.snapshot.catalog.price(Os::Linux, pool.market, &pool.instance_type, &pool.zone).unwrap();
    let Pool { market, instance_type, zone } = pool;
    let (market, instance_type, zone) = (Some(market), Some(instance_type), Some(zone));
    case.snapshot.nodes =
        Arc::new(vec![NodeCount { group: None, market, instance_type, zone, os: None, count: 4 }]);
    let group = case.snapshot.groups.iter().find(|group| group.name.contains(FALLBACK)).unwrap().name.clone();
    Arc::make_mut(&mut case.snapshot.nodes)[0].group = Some(group);
    // At half price, it pays for one node and a half.
    let hints = format!(
        "rules: [{{match: {{}}, returnToSpot: true}}]\ncommitments: [{{hourly: {}, discount: 50%}}]",
        list.hourly() * 0.75
    );
    let mut case = case.edit(FALLBACK, |group| group.desired = 4).hints(&hints);
    let count =
        |case: &Case, text: &str| case.verdicts().iter().filter(|verdict| verdict.contains(text)).count();
    assert_eq!((count(&case, "to spot-"), count(&case, "a commitment pays for it")), (2, 2));
    case.nodes[0].1.is_cordoned = true;
    assert_eq!(
        (count(&case, "to spot-"), count(&case, "a commitment pays for it")),
        (1, 2),
        "one is being drained"
    );
}

#[test]
fn nodes_are_taken_only_from_their_groups_fullest_zone() {
    let verdicts = |is_pinned: fn(usize) -> bool| {
        let mut case = (0..4).fold(Case::new(), |case, _| case.node(FALLBACK, &[pod(7000, 8)]));
        case = case.edit(FALLBACK, |group| (group.is_zone_balancing_suspended, group.desired) = (false, 4));
        let group =
            case.snapshot.groups.iter().find(|group| group.name.contains(FALLBACK)).unwrap().name.clone();
        let mut counts = Vec::new();
        for (number, ((_, node, _), zone)) in case.nodes.iter_mut().zip(["a", "b", "b", "b"]).enumerate() {
            (node.zone, node.is_scale_down_disabled) =
                (Some(format!("us-east-1{zone}").as_str().into()), is_pinned(number));
            let (instance_type, zone) = (node.instance_type.clone(), node.zone.clone());
            counts.push(NodeCount {
                os: None,
                group: Some(group.clone()),
                market: Some(Market::OnDemand),
                instance_type,
                zone,
                count: 1,
            });
        }
        case.snapshot.nodes = counts.into();
        case.named_verdicts()
    };
    let moving = |verdicts: &[(String, String)]| {
        Vec::from_iter(
            verdicts.iter().filter(|(_, verdict)| verdict.starts_with("to ")).map(|(node, _)| node.clone()),
        )
    };
    assert_eq!(moving(&verdicts(|_| false)), ["node-1", "node-2", "node-0", "node-3"]);
    let with_two_pinned = verdicts(|number| number >= 2);
    assert_eq!(moving(&with_two_pinned), ["node-1"]);
    assert!(
        with_two_pinned[1].1.starts_with("its group has more nodes in us-east-1b"),
        "{with_two_pinned:?}"
    );
}

#[test]
fn an_extended_resource_must_be_there_on_every_type_of_the_target() {
    const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
    let room = |count| {
        Arc::new(Amounts { millicpu: 7900, mib: 28_000, pods: 58, other: [(POD_ENI.into(), count)].into() })
    };
    let verdict = |of_last_type: Option<u64>| {
        let needs_one = PodShape {
            requests: Amounts { other: [(POD_ENI.into(), 1)].into(), ..pod(3000, 8).requests },
            ..pod(0, 0)
        };
        let mut case = Case::new().node(FALLBACK, &[needs_one]).edit("-spot-", |group| {
            group.max_size = if group.name.contains("gp-2xl") { 60 } else { 0 };
        });
        let target = case.snapshot.groups.iter().find(|group| group.name.contains("-spot-gp-2xl")).unwrap();
        let (last, others) = target.types.split_last().unwrap();
        let reported = others
            .iter()
            .map(|one| (one.clone(), room(9)))
            .chain(of_last_type.map(|count| (last.clone(), room(count))));
        Arc::make_mut(&mut case.snapshot.node_traits).get_mut(&target.name).unwrap().allocatable =
            reported.collect();
        case.verdicts().remove(0)
    };
    assert!(verdict(Some(9)).starts_with("to spot-gp-2xl"), "{}", verdict(Some(9)));
    for unsure in [Some(0), None] {
        assert!(verdict(unsure).ends_with(&format!("sure to have enough {POD_ENI}")), "{}", verdict(unsure));
    }
}

#[test]
fn a_node_that_its_daemon_sets_keep_over_the_threshold_stays_unless_a_tag_of_its_group_lifts_that() {
    for (option, value, expected) in [
        ("other", "", "DaemonSets alone"),
        ("scaledownutilizationthreshold", "0.7", "to spot-"),
        ("ignoredaemonsetsutilization", "true", "to spot-"),
    ] {
        let mut case = Case::new().node(FALLBACK, &[pod(500, 1), pod(4000, 1)]).edit(FALLBACK, |group| {
            let tag = (format!("{AUTOSCALING_OPTION}{option}"), value.to_owned());
            group.tags = (*group.tags).clone().into_iter().chain([tag]).collect();
        });
        case.nodes[0].1.offer.allocatable = Some(pod(7900, 30).requests.into());
        Arc::make_mut(&mut case.nodes[0].2[1].spec).is_daemon = true;
        case.says(expected);
    }
}

/// Three replicas of one app on one node. Alone, they would fit on one new node.
fn replicas_with(rules: PodRules) -> Case {
    let mut case = Case::new().node(FALLBACK, &[pod(100, 1), pod(100, 1), pod(100, 1)]);
    let (name, node, pods) = &mut case.nodes[0];
    node.hostname = Some(name.as_str().into());
    node.offer.labels = vec![Arc::new((ZONE_LABEL.into(), "us-east-1a".into()))].into();
    for pod in pods {
        pod.labels = Labels::from_iter([("app", "web")]);
        Arc::make_mut(&mut pod.spec).rules = rules.clone();
    }
    case
}

#[test]
fn new_nodes_are_counted_by_the_rules_between_pods() {
    let selector = || Some(LabelSelector(vec![Requirement::equals("app", "web")]));
    let port = HostPort { port: 80, protocol: "TCP".into(), address: None };
    let apart = AffinityTerm {
        selector: selector(),
        namespaces: vec!["".into()],
        namespace_selector: None,
        topology_key: HOSTNAME_LABEL.into(),
    };
    let spread = |key: &str, max_skew| {
        let (honours_node_affinity, honours_taints) = (true, false);
        let one = SpreadConstraint {
            selector: selector(),
            topology_key: key.into(),
            max_skew,
            min_domains: 0,
            honours_node_affinity,
            honours_taints,
        };
        PodRules { spread: vec![one], ..PodRules::default() }
    };
    for (rules, nodes) in [
        (PodRules::default(), 1),
        (PodRules { host_ports: vec![port], ..PodRules::default() }, 3),
        (PodRules { anti_affinity: vec![apart], ..PodRules::default() }, 3),
        // The emptied node still counts, so at the end the least is 0.
        (spread(HOSTNAME_LABEL, 2), 2),
    ] {
        let case = replicas_with(rules.clone()).hints("rules: [{match: {market: spot}, discount: 90%}]");
        assert_eq!(
            case.judged()[0].1.as_ref().map(|relocation| relocation.new_nodes),
            Ok(nodes),
            "{rules:?}"
        );
    }
    let over_several_zones = |group: &mut Group| group.max_size = if group.zones.len() > 1 { 60 } else { 0 };
    let case = replicas_with(spread(ZONE_LABEL, 1)).hints("rules: [{match: {name: zonal}, enabled: false}]");
    let (_, verdict) = case.edit("-spot-", over_several_zones).judged().remove(0);
    assert_eq!(verdict.unwrap().zone.as_deref(), Some("us-east-1a"));
}

#[test]
fn a_node_that_stays_has_every_blocker_with_the_lasting_ones_first() {
    let mut case = Case::new().node(FALLBACK, &[pod(1000, 2)]).edit(FALLBACK, |group| group.min_size = 99);
    case.ignores_rules = false;
    case.nodes[0].1.created = Some(case.snapshot.now);
    Arc::make_mut(&mut case.nodes[0].2[0].spec).do_not_disrupt = true;
    let annotated = crate::moves::EvictionBlocker::Annotated("karpenter.sh/do-not-disrupt");
    let blockers = case.judged().remove(0).1.unwrap_err();
    assert!(
        matches!(&blockers[..], [Blocker::Pod(pod, why), Blocker::AtMinimum, Blocker::TooYoung, Blocker::NotOptedIn(None)]
            if pod.name == PodName::default() && *why == annotated),
        "{blockers:?}"
    );
}

#[test]
fn no_remedy_is_offered_while_a_pod_could_run_in_no_better_group() {
    let on_demand =
        PodShape { selector: vec![Requirement::equals(CAPACITY_TYPE_LABEL, "ON_DEMAND")], ..pod(1000, 2) };
    let case = Case::new().node(FALLBACK, &[on_demand]).edit(FALLBACK, |group| group.min_size = 99);
    let blockers = case.judged().remove(0).1.unwrap_err();
    assert!(
        matches!(&blockers[..], [first @ Blocker::Target(..), Blocker::AtMinimum] if first.is_final()),
        "{blockers:?}"
    );
}
