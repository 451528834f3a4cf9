mod cases;
mod catalogue;
mod copies;
mod savings_plan;
mod steps;

use super::{catalogue::Kind, *};
use crate::{
    model::*,
    simulation::tests::builder::{Builder, ON_DEMAND, SPOT, app, with},
};
use std::sync::Arc;

fn places() -> Places {
    let [namespace, output_configmap, hints_configmap] =
        ["kube-system", "output", "hints"].map(str::to_owned);
    Places { namespace, output_configmap, hints_configmap }
}

fn file_of(builder: &Builder) -> SnapshotFile {
    let mut file = SnapshotFile::new(Settings::default(), builder.snapshot.clone());
    file.cluster = Some(builder.cluster());
    file
}

fn shop() -> SnapshotFile {
    SnapshotFile::shop().unwrap()
}

/// At the shop's prices.
fn publisher() -> SnapshotFile {
    let zipped = include_bytes!("../../../tests/data/publisher/snapshot.json.gz");
    let mut file: SnapshotFile = serde_json::from_reader(flate2::read::GzDecoder::new(&zipped[..])).unwrap();
    file.inputs.catalog = shop().inputs.catalog;
    file
}

fn today(file: &SnapshotFile) -> Proposal {
    Proposal::as_it_runs(file, file.cluster.as_ref().unwrap())
}

fn advice(file: &SnapshotFile, request: Request) -> Recommendation {
    recommend(file, file.cluster.as_ref().unwrap(), request, &places(), |_, _| {})
}

fn list(cluster: &Proposal, request: Request) -> List {
    List::empty(cluster, request.load).completed(request, || {})
}

fn kinds(list: &List) -> Vec<Kind> {
    list.lines.iter().map(|line| line.change.kind).collect()
}

/// Those of that kind that the catalogue offers, whatever they save.
fn offered(cluster: &Proposal, kind: Kind) -> Vec<super::catalogue::Change> {
    let all = super::catalogue::KINDS.iter().flat_map(|changes| changes(cluster, Request::default()));
    all.filter(|change| change.kind == kind).collect()
}

fn group<'f>(file: &'f mut SnapshotFile, name: &str) -> &'f mut Group {
    Arc::make_mut(&mut file.inputs.groups).iter_mut().find(|group| group.name.contains(name)).unwrap()
}

/// Six on-demand nodes that their group may not give up, each a quarter full, beside spot groups that can grow.
fn idle_fixed_group() -> Builder {
    let (mut builder, web) = (Builder::new(), app("web", 900));
    (0..6).for_each(|_| drop(builder.node(ON_DEMAND, &[&web])));
    builder.group(ON_DEMAND).min_size = 6;
    builder
}

/// Four on-demand nodes that are too full for the autoscaler to remove, beside one spot group.
fn full_fallback() -> Builder {
    let (mut builder, web) = (Builder::new(), app("web", 1100));
    builder.only(&[SPOT, ON_DEMAND]);
    (0..4).for_each(|_| drop(builder.node(ON_DEMAND, &[&web, &web, &web])));
    builder
}

#[test]
fn the_list_adds_up_with_the_least_work_first_and_is_the_same_each_time() {
    let file = file_of(&idle_fixed_group());
    let found = advice(&file, Request::default());
    assert_eq!(
        Vec::from_iter(found.changes.iter().map(|line| line.kinds[0])),
        [Kind::ResizeGroup, Kind::DrainGroup]
    );
    assert!((found.monthly_cost - 6.0 * 0.192 * HOURS_PER_MONTH).abs() < 0.01);
    assert!((found.changes[0].monthly_saving - 4.0 * 0.192 * HOURS_PER_MONTH).abs() < 0.01);
    let of_the_spot_node = found.monthly_cost_after / HOURS_PER_MONTH - 0.192;
    assert!((0.06..0.09).contains(&of_the_spot_node), "one on-demand node is left: {of_the_spot_node}");
    // Two nodes hold the six pods.
    assert_eq!((found.changes[0].nodes_drained, found.changes[0].new_groups), (4, 0));
    assert!(found.changes[0].evictions_once >= 4, "{found:?}");
    assert!((found.monthly_cost_at_the_same_risk - 2.0 * 0.192 * HOURS_PER_MONTH).abs() < 0.01);
    let again = advice(&file, Request::default());
    assert_eq!(serde_json::to_value(&found).unwrap(), serde_json::to_value(again).unwrap());
}

#[test]
fn max_risk_is_a_ceiling_and_says_so_where_today_is_above_it() {
    let mut builder = full_fallback();
    let web = app("web", 1100);
    (0..4).for_each(|_| drop(builder.node(SPOT, &[&web, &web, &web])));
    let (file, under) = (file_of(&builder), |most| Request { max_risk: Some(most), ..Request::default() });
    let free = advice(&file, Request::default());
    assert!(free.risk > 0.01 && free.risk_after > 1.9 * free.risk, "{free:?}");

    let [below_today, above_today] = [0.01, 1.2 * free.risk].map(|most| advice(&file, under(most)));
    for found in [&below_today, &above_today] {
        assert!(found.risk_after <= found.risk && found.drained_groups.is_empty(), "{found:?}");
        assert!(found.further_savings.iter().any(|one| one.flag.starts_with("--max-risk=")), "{found:?}");
    }
    let says_so =
        |found: &Recommendation| found.warnings.iter().any(|text| text.contains("stays above --max-risk"));
    assert_eq!([says_so(&below_today), says_so(&above_today)], [true, false]);
    assert_eq!(advice(&file, under(free.risk_after)).monthly_cost_after, free.monthly_cost_after);
}

#[test]
fn nodes_that_a_commitment_or_a_reservation_pays_for_are_no_saving() {
    let mut committed = idle_fixed_group();
    committed.hints("commitments", "- {hourly: 0.83, discount: 28%}");
    let mut reserved = idle_fixed_group();
    reserved.group(ON_DEMAND).min_size = 0;
    let Group { types, zones, .. } = reserved.group(ON_DEMAND).clone();
    let (instance_type, zone) = (types[0].clone(), zones[0].clone());
    let (id, must_be_named, placement_group) = Default::default();
    reserved.snapshot.reservations = vec![Reservation {
        instance_type,
        zone,
        os: Os::Linux,
        available: 0,
        id,
        must_be_named,
        placement_group,
    }]
    .into();
    // Too full for the autoscaler as it is, so that only a line could remove them.
    reserved.autoscaler.utilization_threshold = 0.1;
    for builder in [committed, reserved] {
        assert_eq!(kinds(&list(&today(&file_of(&builder)), Request::default())), []);
    }
}

#[test]
fn no_load_is_invented_for_a_workload_without_an_hpa() {
    let mut builder = full_fallback();
    let swinging =
        |builder: &Builder, load| List::empty(&today(&file_of(builder)), load).today.swinging_workloads;
    assert_eq!(swinging(&builder, DailyLoad::default()), 0);
    assert_eq!(swinging(&builder, DailyLoad { swing: "30%".parse().unwrap(), ..DailyLoad::default() }), 1);
    builder.bounds.insert(Workload::new("apps", "Deployment", "web"), ReplicaBounds { min: 2, max: 40 });
    assert_eq!(swinging(&builder, DailyLoad::default()), 1);

    let (_, after) = today(&file_of(&builder)).forecast(DailyLoad::default(), 7).unwrap();
    let pods: usize = after.cluster.pods.iter().map(|alike| alike.replicas.len()).sum();
    assert_eq!(pods, 12, "the next line starts from as many replicas");
}

#[test]
fn what_could_not_be_read_or_priced_is_a_warning() {
    let mut file = file_of(&full_fallback());
    file.inputs.gaps.insert(Source::Reservations, "denied".to_owned());
    let cluster = file.cluster.as_mut().unwrap();
    cluster.pods_elsewhere = 3;
    cluster.nodes.values_mut().next().unwrap().never_grouped = true;
    let warnings = advice(&file, Request::default()).warnings.join("\n");
    for words in ["reservations could not be read", "3 pods on Fargate", "Auto Mode's fee"] {
        assert!(warnings.contains(words), "{warnings}");
    }
}
