//! On the built-in fleet, cut down to m5 spot, c5 spot and on-demand m5 in each zone.

use super::{Entry, *};
use crate::{
    inputs::{
        hints::Hints,
        snapshot::{Snapshot, SnapshotFile},
    },
    model::*,
    ranking::decision::Decision,
};
use std::sync::Arc;

const DRY: &str = "Could not launch Spot Instances. UnfulfillableCapacity - none left";

struct Run {
    snapshot: Snapshot,
    nodes: BTreeMap<String, Node>,
    settings: Settings,
    moments: Moments,
    journal: Journal,
}

impl Run {
    fn new() -> Self {
        let mut snapshot = SnapshotFile::demo().unwrap().inputs;
        (snapshot.hints, snapshot.activities, snapshot.backoffs, snapshot.nodes) = Default::default();
        snapshot.now = "2027-01-01T23:00:00Z".parse().unwrap();
        let groups = Arc::make_mut(&mut snapshot.groups);
        groups.retain(|group| group.name.contains("m5") || group.name.contains("c5"));
        groups.iter_mut().for_each(|group| {
            group.tags = [("eks:nodegroup-name".to_owned(), group.name.to_string())].into_iter().collect()
        });
        snapshot.managed_groups =
            Arc::new(groups.iter().map(|group| (group.name.clone(), Default::default())).collect());
        Self {
            journal: Journal::new(snapshot.now),
            snapshot,
            nodes: BTreeMap::new(),
            settings: Settings::default(),
            moments: Moments::default(),
        }
    }

    fn after(&mut self, minutes: i64) -> bool {
        self.snapshot.now += SignedDuration::from_mins(minutes) + SignedDuration::from_millis(1);
        let decision = Decision::new(self.snapshot.clone(), self.settings.clone());
        self.moments.add(&decision);
        let nodes = self
            .journal
            .node_changes(self.nodes.iter().map(|(name, node)| (&**name, node)), |name| self.nodes.get(name));
        self.journal.observe(&decision, &self.moments, nodes, self.snapshot.now)
    }

    fn restart(&mut self) {
        self.journal = serde_json::from_str(&serde_json::to_string(&self.journal).unwrap()).unwrap();
        self.moments = Moments::default();
    }

    fn fail(&mut self, group: &str) {
        let now = self.snapshot.now;
        let failure = Failure {
            group: group.into(),
            first: now,
            last: now,
            zone: None,
            subnet: None,
            message: DRY.into(),
            origin: Origin::ScaleUp,
            requested_at: None,
        };
        Arc::make_mut(&mut self.snapshot.activities).failures.push(failure);
    }

    fn shortage(&mut self) {
        ["spot-m5-a", "spot-m5-b", "spot-c5-c"].into_iter().for_each(|group| self.fail(group));
        self.after(0);
    }

    fn wait(&mut self, count: u32, shape: PodShape) {
        Arc::make_mut(&mut self.snapshot.demand).waiting =
            vec![WaitingPods { shape: shape.into(), count, since: self.snapshot.now }];
        self.after(0);
    }

    fn join(&mut self, name: &str, group: &str) {
        let group = self.snapshot.groups.iter().find(|other| &*other.name == group).unwrap();
        let node = Node {
            nodegroup: Some((*group.name).into()),
            instance: Some(name.into()),
            instance_type: Some(group.types[0].clone()),
            zone: Some(group.zones[0].clone()),
            created: Some(self.snapshot.now),
            ..Node::default()
        };
        self.nodes.insert(name.to_owned(), node);
    }

    fn launch(&self, node: &str) -> &Launch {
        self.journal.launch_of(node).unwrap().launch().unwrap()
    }

    fn spot_price(&self, zone: &str) -> f64 {
        self.snapshot
            .catalog
            .price(Os::Linux, Market::Spot, &"m5.xlarge".into(), &zone.into())
            .unwrap()
            .hourly()
    }
}

#[track_caller]
fn close(value: f64, expected: f64) {
    assert!((value - expected).abs() < 1e-4, "{value} is not {expected}");
}

#[test]
fn a_shortage_is_one_incident_whose_extra_dollars_grow_until_its_nodes_go() {
    let mut run = Run::new();
    run.shortage();
    run.join("a", "od-m5-a");
    run.join("b", "od-m5-a");
    run.after(1);
    let held = run.launch("a").choice.held.clone().unwrap();
    assert_eq!((&*held.cause, held.aws_said.as_deref()), ("breaker", Some(DRY)));
    let extra = 0.192 - run.spot_price(&format!("us-east-1{}", held.group.chars().last().unwrap()));
    close(run.launch("a").hourly_extra.unwrap(), extra);

    run.after(59);
    run.nodes.remove("b");
    run.after(0);
    run.after(120);
    let history = run.journal.history(Timestamp::MIN);
    let [incident] = &history.incidents[..] else { panic!("{} incidents", history.incidents.len()) };
    assert_eq!((incident.groups.len(), incident.fallback_nodes, incident.fallback_nodes_running), (3, 2, 1));
    assert_eq!(incident.ended, Some(incident.began + SignedDuration::from_mins(10)));
    close(incident.extra_cost, extra * 4.0);
    close(history.balance.fallback_extra_cost, extra * 4.0);
    // Midnight came after an hour.
    history.days.values().for_each(|day| close(day.fallback_extra_cost, extra * 2.0));
    assert!(
        history.balance.estimated_saving < 0.0,
        "the table would have tried the spot that only the breaker held"
    );
}

#[test]
fn nothing_is_recorded_twice_by_a_later_look_a_retry_or_another_process() {
    let mut run = Run::new();
    run.shortage();
    run.join("a", "od-m5-a");
    run.after(1);
    let entries = run.journal.entries.clone();
    assert!(!run.after(1));
    run.restart();
    let now = run.snapshot.now;
    Arc::make_mut(&mut run.snapshot.activities)
        .failures
        .iter_mut()
        .for_each(|failure| (failure.first, failure.last) = (now, now));
    run.after(1);
    assert_eq!(run.journal.entries, entries);
    run.join("a", "od-m5-b");
    run.after(1);
    assert_eq!(
        (run.journal.days.values().map(|day| day.launches).sum::<u64>(), run.journal.accounts.len()),
        (2, 1)
    );
}

#[test]
fn a_launch_is_judged_by_the_ranking_and_the_pods_of_its_own_moment() {
    let mut run = Run::new();
    run.wait(12, PodShape::plain(1000, 1024));
    let launch = InstanceEvent {
        group: "od-m5-a".into(),
        at: run.snapshot.now,
        instance: Some("a".into()),
        zone: None,
        subnet: None,
    };
    run.after(1);
    Arc::make_mut(&mut run.snapshot.activities).launches.push(launch);
    run.snapshot.demand = Arc::default();
    run.shortage();
    run.join("a", "od-m5-a");
    run.after(0);
    let launch = run.launch("a");
    assert_eq!((launch.choice.waiting_pods, launch.hourly_extra, &launch.choice.held), (12, None, &None));
    assert!(launch.choice.passed_over.as_ref().unwrap().starts_with("spot-"));
}

#[test]
fn on_demand_that_would_have_come_first_anyway_is_no_fallback() {
    let mut run = Run::new();
    run.snapshot.hints = Hints::from_file("tiers: {9: od-m5-a, 1: '.*'}").into();
    run.shortage();
    run.join("a", "od-m5-a");
    run.after(1);
    assert_eq!((run.launch("a").hourly_extra, run.launch("a").hourly_saving), (None, Some(0.0)));
}

#[test]
fn the_saving_is_against_the_original_table_until_its_first_group_would_be_full() {
    let mut run = Run::new();
    run.snapshot.original_priorities = Some("9: [od-m5-a]\n5: [spot-m5-b]".into());
    Arc::make_mut(&mut run.snapshot.groups)
        .iter_mut()
        .filter(|group| group.name.starts_with("od"))
        .for_each(|group| group.max_size = 2);
    run.wait(9, PodShape::plain(1000, 4096));
    ["a", "b", "c"].into_iter().for_each(|name| run.join(name, "spot-m5-a"));
    run.after(0);
    run.after(120);
    let own = run.spot_price("us-east-1a");
    let hourly = 2.0 * (0.192 - own) + run.spot_price("us-east-1b") - own;
    close(run.journal.balance().estimated_saving, hourly * 2.0);
    assert_eq!(run.journal.baseline, Baseline::OriginalTable);
}

#[test]
fn a_dry_run_gives_what_the_ranking_would_have_saved() {
    let mut run = Run::new();
    run.journal.baseline = Baseline::DryRun;
    run.wait(9, PodShape::plain(1000, 4096));
    run.join("a", "od-m5-a");
    run.after(0);
    assert!((0.11..0.125).contains(&run.journal.balance().estimated_hourly_saving), "{:?}", run.launch("a"));
}

#[test]
fn a_flood_of_launches_is_folded_into_totals_and_leaves_the_incident() {
    let mut run = Run::new();
    run.shortage();
    run.after(30);
    (0..2500).for_each(|number| run.join(&number.to_string(), "spot-m5-a"));
    run.after(0);
    let history = run.journal.history(Timestamp::MIN);
    let count = |is: fn(&Entry) -> bool| history.events.iter().filter(|entry| is(entry)).count();
    assert_eq!(
        (count(Entry::is_routine), count(|entry| matches!(entry.event, Event::Failure { .. }))),
        (ROUTINE_KEPT, 3)
    );
    assert_eq!(
        (history.days.values().map(|day| day.launches).sum::<u64>(), history.folded_until.is_some()),
        (2500, true)
    );
    assert!(!run.after(0));
}

#[test]
fn a_node_that_a_commitment_had_room_for_adds_nothing_to_the_bill() {
    let saving = |table: &str| {
        let mut run = Run::new();
        run.snapshot.original_priorities = Some(table.into());
        run.snapshot.hints = Arc::new(Hints::from_file("commitments: [{hourly: 5, discount: 28%}]"));
        run.wait(3, PodShape::plain(1000, 4096));
        run.join("a", "od-m5-a");
        run.after(0);
        assert_eq!(run.launch("a").hourly_price, Some(0.0));
        (run.journal.balance().estimated_hourly_saving, run.spot_price("us-east-1b"))
    };
    let (against_spot, spot_price) = saving("9: [spot-m5-b]");
    close(against_spot, spot_price);
    close(saving("9: [od-m5-b]").0, 0.0);
}

#[test]
fn an_incident_has_the_interruptions_that_led_to_it_and_the_waits_that_it_caused() {
    let mut run = Run::new();
    let interrupt = |run: &mut Run, instance: &str| {
        let event = InstanceEvent {
            group: "spot-m5-a".into(),
            at: run.snapshot.now,
            instance: Some(instance.into()),
            zone: None,
            subnet: None,
        };
        Arc::make_mut(&mut run.snapshot.activities).interruptions.push(event);
    };
    interrupt(&mut run, "long before");
    run.after(30);
    let began = run.snapshot.now;
    ["a", "b"].into_iter().for_each(|instance| interrupt(&mut run, instance));
    run.after(2);
    run.shortage();
    let waited = |run: &mut Run, pods, seconds| {
        let waits = [(
            began + SignedDuration::from_secs(30),
            crate::inputs::waits::Wait {
                pods,
                longest_seconds: seconds,
                workloads: ["shop/web".into()].into(),
            },
        )]
        .into();
        run.journal.observe_service(Service { waits, ..Service::default() }, None, run.snapshot.now)
    };
    assert!(waited(&mut run, 3, 100) && waited(&mut run, 5, 160));
    run.restart();
    assert!(!waited(&mut run, 2, 160), "another replica saw only some of them");
    run.after(1);
    let history = run.journal.history(Timestamp::MIN);
    let [incident] = &history.incidents[..] else { panic!("{} incidents", history.incidents.len()) };
    assert_eq!(
        (incident.began, incident.interruptions, incident.waiting_pods, incident.longest_wait_seconds),
        (began, 2, 5, 160)
    );
    assert_eq!(history.days.values().map(|day| day.interruptions).sum::<u64>(), 3);
}

#[test]
fn a_failed_scale_up_that_the_autoscaler_still_counts_on_is_told_once_with_its_length() {
    let mut run = Run::new();
    run.wait(4, PodShape::plain(1000, 1024));
    run.fail("spot-m5-a");
    for seconds in [5, 40, 70] {
        let service =
            Service { in_progress: vec!["spot-m5-a".into(), "od-m5-a".into()], ..Service::default() };
        let now = run.snapshot.now + SignedDuration::from_secs(seconds);
        assert_eq!(run.journal.observe_service(service, Some(&run.snapshot), now), seconds > 5);
    }
    let told = run.journal.entries.iter().filter(|entry| matches!(entry.event, Event::StaleScaleUp { .. }));
    assert_eq!(
        Vec::from_iter(told.map(|entry| (entry.group.as_deref(), &entry.event))),
        [(Some("spot-m5-a"), &Event::StaleScaleUp { seconds: 70 })]
    );
}

#[test]
fn on_demand_for_a_hard_zone_spread_is_named_so_and_costs_extra_under_either_table() {
    let spaced = |over, is_also_over_zones| Some(Spacing { id: 1, over, most: 1, is_also_over_zones });
    for spacing in [spaced(Topology::Zones, false), spaced(Topology::Nodes, true), None] {
        let mut run = Run::new();
        run.wait(6, PodShape { spacing, ..PodShape::plain(1000, 4096) });
        run.join("a", "od-m5-a");
        run.after(0);
        let launch = run.launch("a");
        assert_eq!(
            (launch.choice.has_zone_spread, launch.hourly_extra > Some(0.1)),
            (spacing.is_some(), spacing.is_some())
        );
        assert!(spacing.is_none() || launch.hourly_saving.unwrap().abs() < 0.01, "{launch:?}");
    }
}

#[test]
fn a_node_that_joins_at_once_is_judged_by_the_pods_that_it_took() {
    let mut run = Run::new();
    run.wait(3, PodShape::plain(1000, 4096));
    run.snapshot.demand = Arc::default();
    run.join("quick", "spot-m5-b");
    run.after(0);
    run.after(1);
    run.join("by hand", "od-m5-a");
    run.after(0);
    assert_eq!(["quick", "by hand"].map(|node| run.launch(node).choice.waiting_pods), [3, 0]);
    let balance = run.journal.balance();
    assert_eq!((balance.estimated_nodes, balance.nodes_left_out), (1, 1));
}

#[test]
fn a_ranking_that_is_the_users_own_table_saves_nothing_whichever_group_the_autoscaler_took() {
    const TABLE: &str = "{50: [spot], 10: [od]}";
    for (baseline, group) in [Baseline::DryRun, Baseline::OriginalTable]
        .into_iter()
        .flat_map(|one| ["spot-m5-a", "spot-m5-c", "spot-c5-b", "od-m5-a"].map(|group| (one, group)))
    {
        let mut run = Run::new();
        (run.journal.baseline, run.snapshot.original_priorities) = (baseline, Some(TABLE.into()));
        run.snapshot.hints = Hints::from_file(&format!("tiers: {TABLE}")).into();
        run.settings.rank_within_tiers = false;
        run.wait(9, PodShape::plain(1000, 4096));
        run.join("a", group);
        run.after(0);
        assert_eq!(run.launch("a").hourly_saving, Some(0.0), "{baseline:?}, {group}");
    }
}
