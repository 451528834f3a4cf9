//! What a new group takes from its original, and where no file can hold it.

use super::*;
use crate::recommendation::{action::Action, new_group::Obstacle};
use smol_str::SmolStr;

const LIFECYCLE: &str = "node.kubernetes.io/lifecycle";

/// The publisher's one group, as EKS would describe it.
fn defined(edit: impl FnOnce(&mut NodeGroupDefinition)) -> SnapshotFile {
    let mut file = publisher();
    let own = group(&mut file, "arm-green").clone();
    let mut definition = NodeGroupDefinition {
        cluster: "prod".into(),
        name: own.nodegroup().unwrap().into(),
        market: Market::OnDemand,
        types: own.types.to_vec(),
        subnets: own.subnets.clone(),
        role: "arn:aws:iam::1:role/arm-green".into(),
        image_type: "BOTTLEROCKET_ARM_64".into(),
        launch_template: Some(LaunchTemplate { id: "lt-1".into(), version: 3, ..LaunchTemplate::default() }),
        disk_gib: None,
        remote_access: None,
        labels: Default::default(),
        taints: Vec::new(),
        tags: Default::default(),
        max_unavailable: None,
        repairs_nodes: None,
    };
    edit(&mut definition);
    file.definitions.insert(own.name, Ok(definition));
    file
}

/// As its user data would.
fn label_nodes(file: &mut SnapshotFile, name: &str, key: &str, value: &str) {
    let name = group(file, name).name.clone();
    let labels = &mut Arc::make_mut(&mut file.inputs.node_traits).get_mut(&name).unwrap().labels;
    labels.push(Arc::new((key.into(), value.into())));
    labels.sort();
}

fn spot_copy(file: &SnapshotFile) -> NewGroup {
    offered(&today(file), Kind::AddSpotGroup)[0].new_groups().next().unwrap().clone()
}

fn tag<'n>(new: &'n NewGroup, end: &str) -> Option<&'n str> {
    new.tags.get(&format!("{TEMPLATE_PREFIX}{end}")).map(String::as_str)
}

#[test]
fn a_copy_differs_from_its_original_only_in_the_fields_that_its_step_names() {
    let mut file = defined(|own| {
        own.taints =
            vec![DefinedTaint { key: "soft".into(), value: None, effect: DefinedEffect::PreferNoSchedule }];
        own.labels = [(LIFECYCLE.into(), "normal".into()), ("team".into(), "a".into())].into();
    });
    label_nodes(&mut file, "arm-green", LIFECYCLE, "normal");
    label_nodes(&mut file, "arm-green", "from-user-data", "");
    let (new, original) = (spot_copy(&file), file.definitions.values().next().unwrap().clone().unwrap());
    let expected = NodeGroupDefinition {
        name: "arm-green-spot".into(),
        market: Market::Spot,
        types: new.types.clone(),
        labels: [(LIFECYCLE.into(), "spot".into()), ("team".into(), "a".into())].into(),
        ..original
    };
    assert_eq!(new.definition, Ok(expected));
    assert_eq!(
        new.instruction(),
        "Copy arm-green as arm-green-spot, and change these 4 fields: the capacity type to SPOT; \
         the instance types to m7g.4xlarge, m8g.4xlarge, m7gd.4xlarge; the label node.kubernetes.io/lifecycle to spot; \
         the minimum, desired and maximum size to 1, until its node is Ready"
    );
    assert_eq!(
        [tag(&new, &format!("label/{LIFECYCLE}")), tag(&new, "label/from-user-data")],
        [Some("spot"), Some("")]
    );
}

#[test]
fn no_file_holds_a_copy_that_would_not_be_a_true_one() {
    let template = |edit: fn(&mut LaunchTemplate)| defined(|own| edit(own.launch_template.as_mut().unwrap()));
    let mut labelled = defined(|_| {});
    label_nodes(&mut labelled, "arm-green", "lifecycle", "OnDemand");
    let mut self_managed = publisher();
    group(&mut self_managed, "arm-green").tags = Tags::default();
    for (file, why) in [
        (
            template(|own| own.setting_for_its_types = Some("instance type")),
            Obstacle::TemplateIsForItsTypes("instance type"),
        ),
        (template(|own| own.sets_the_labels_of_eks = true), Obstacle::UserDataIsForOneGroup),
        (labelled, Obstacle::LabelNeedsUserData("lifecycle".into())),
        (self_managed, Obstacle::SelfManaged),
        (publisher(), Obstacle::Snapshot),
    ] {
        assert_eq!(spot_copy(&file).definition, Err(why));
    }
}

#[test]
fn the_image_type_follows_the_architecture_where_eks_has_one() {
    let on_arm = |name: &str| ImageType::from(name).for_arch(Arch::Arm64).map(|one| one.to_string());
    assert_eq!(
        ["AL2023_x86_64_STANDARD", "BOTTLEROCKET_x86_64_FIPS", "WINDOWS_CORE_2019_x86_64", "CUSTOM"]
            .map(on_arm),
        [Some("AL2023_ARM_64_STANDARD".to_owned()), Some("BOTTLEROCKET_ARM_64_FIPS".to_owned()), None, None]
    );
}

#[test]
fn a_spot_copy_keeps_the_label_that_tells_spot() {
    let mut file = shop();
    label_nodes(&mut file, "spot-general-2xl", LIFECYCLE, "spot");
    let before = today(&file);
    let sets = alike_groups::AlikeGroups::of(&before);
    let copy_of = |name: &str| {
        let original = sets[0].members.iter().find(|one| one.group.name.contains(name)).unwrap();
        let choice = (Market::Spot, vec!["m7i.2xlarge".into()], sets[0].zones());
        NewGroup::copy(original, &sets[0], choice, &before).unwrap()
    };
    for original in ["spot-general-2xl", "od-fallback"] {
        assert_eq!(
            copy_of(original).nodes.labels.get(LIFECYCLE).map(SmolStr::as_str),
            Some("spot"),
            "{original}"
        );
    }
}

#[test]
fn a_pod_that_avoids_spot_by_a_label_which_the_copy_lacks_is_kept_on_demand() {
    let mut file = publisher();
    let is_kept = |file: &SnapshotFile, workload: &Workload| {
        let actions = offered(&today(file), Kind::AddSpotGroup).remove(0).actions;
        actions.iter().map(Action::workloads).any(|all| all.contains(workload))
    };
    let app = Workload::new("apps", "Deployment", "app-4");
    assert!(!is_kept(&file, &app));
    for alike in file.cluster.as_mut().unwrap().pods.iter_mut().filter(|one| workloads::of(one) == Some(&app))
    {
        let avoiding = Requirement { operator: Operator::NotIn, ..Requirement::equals(LIFECYCLE, "spot") };
        Arc::make_mut(&mut Arc::make_mut(&mut alike.spec).shape).affinity = vec![vec![avoiding]];
    }
    assert!(is_kept(&file, &app));
}

#[test]
fn a_copys_pattern_matches_it_under_either_tool_and_no_other_group() {
    let new = spot_copy(&publisher());
    let table = crate::ranking::document::Reading::of(&format!("1: ['{}']", new.pattern())).unwrap();
    let matches = |nodegroup| {
        table.priority(&format!("eks-{nodegroup}-13deef86-ab10-31d0-f646-e1f40a097c97")).is_some()
    };
    assert!(table.priority(&new.group_name()).is_some());
    assert_eq!(["arm-green-spot", "arm-green-spot-2026061145279516200000001a"].map(matches), [true; 2]);
    assert_eq!(
        ["arm-green-spot-2", "arm-green-spot-2026", "arm-green-spot-m7g", "arm-green"].map(matches),
        [false; 4]
    );
}

#[test]
fn a_type_that_a_zone_does_not_offer_is_left_out_even_if_it_has_a_price_there() {
    let mut file = shop();
    let has_m6a = |file: &SnapshotFile| !offered(&today(file), Kind::AddOnDemandGroup).is_empty();
    assert!(has_m6a(&file));
    let cheaper = file.inputs.catalog.specs.keys().filter(|name| name.family() == "m6a");
    let offerings =
        cheaper.map(|name| (name.clone(), ["us-east-1a".into(), "us-east-1b".into()].into())).collect();
    file.inputs.catalog.offerings = Arc::new(offerings);
    let copies = offered(&today(&file), Kind::AddOnDemandGroup);
    assert!(copies.iter().flat_map(|one| one.new_groups()).all(|new| new.types[0].family() != "m6a"));
}

#[test]
fn windows_and_a_taint_without_a_value_are_told_by_tags() {
    let taints = vec![Taint { key: "batch".into(), value: "".into(), effect: TaintEffect::NoSchedule }];
    let nodes = ManagedGroup { taints, os: Some(Os::Windows), ..ManagedGroup::default() };
    let tags = template_tags::tags_for(
        &nodes,
        &[("vpc.amazonaws.com/pod-eni".into(), 18)].into(),
        &Default::default(),
    );
    let read = TemplateTags::of(&tags);
    assert_eq!((&read.taints, &*read.labels[OS_LABEL]), (&nodes.taints, "windows"));
    assert_eq!(read.resources["vpc.amazonaws.com/pod-eni"], 18.0);
}

#[test]
fn a_group_is_tagged_once_before_it_can_be_emptied_and_its_own_resource_tags_stand() {
    let tagged = |file: &SnapshotFile| {
        let before = today(file);
        let lower = [Action::Resize { group: before.snapshot.groups[0].name.clone(), min: 0, max: 24 }];
        let first = from_zero::first_steps(&lower, &before);
        assert_eq!(from_zero::first_steps(&lower, &before.with(&first)), []);
        first.iter().any(|action| format!("{action:?}").contains("resources/ephemeral-storage"))
    };
    assert!(tagged(&defined(|_| {})));
    let key = format!("{TEMPLATE_PREFIX}resources/{EPHEMERAL_STORAGE}");
    assert!(!tagged(&defined(|own| own.tags = [(key, "10Gi".to_owned())].into())));
}

#[test]
fn an_on_demand_node_stays_for_an_autoscaler_that_runs_on_spot() {
    let least_size = |runs_on: &str, min_size| {
        let mut builder = full_fallback();
        builder.node(runs_on, &[&app("cluster-autoscaler", 100)]);
        builder.group(ON_DEMAND).min_size = min_size;
        let found = list(&today(&file_of(&builder)), Request::default());
        assert!(kinds(&found).contains(&Kind::DrainGroup));
        found.afterwards().unwrap().group(&ON_DEMAND.into()).unwrap().min_size
    };
    assert_eq!([least_size(SPOT, 0), least_size(SPOT, 3), least_size(ON_DEMAND, 3)], [1; 3]);
}

#[test]
fn no_script_restarts_an_autoscaler_that_stops_before_its_new_pod_runs() {
    let mut builder = full_fallback();
    builder.pod(&app("cluster-autoscaler", 100), Some(&"node-00".into()));
    let found = advice(&file_of(&builder), Request::default());
    let mut steps = found.changes.iter().flat_map(|line| &line.procedure);
    let patch = steps.find(|step| step.what.with_names(9).ends_with("apps/cluster-autoscaler.")).unwrap();
    assert!(
        patch.commands.is_empty()
            && patch.cautions.iter().any(|one| one.with_names(0).contains("maxSurge: 1"))
    );
}

#[test]
fn a_label_that_an_owner_made_up_for_the_market_changes_with_it() {
    let labels = [("spot", "false"), ("is-on-demand", "true"), ("capacity", "ON_DEMAND"), ("tier", "normal")];
    let mut file = publisher();
    labels.iter().for_each(|(key, value)| label_nodes(&mut file, "arm-green", key, value));
    let copied = spot_copy(&file).nodes.labels;
    assert_eq!(labels.map(|(key, _)| copied[key].as_str()), ["true", "false", "SPOT", "normal"]);
}

#[test]
fn a_taint_tag_as_eksctl_writes_it_is_mended_and_many_labels_leave_room_for_the_rest() {
    let mut file = publisher();
    let (key, own) = (format!("{TEMPLATE_PREFIX}taint/team"), group(&mut file, "arm-green"));
    own.tags = (*own.tags).clone().into_iter().chain([(key.clone(), "a".to_owned())]).collect();
    let name = own.name.clone();
    (0..60).for_each(|number| label_nodes(&mut file, "arm-green", &format!("example.com/{number}"), "x"));
    let taint = Taint { key: "team".into(), value: "a".into(), effect: TaintEffect::NoSchedule };
    Arc::make_mut(&mut file.inputs.node_traits).get_mut(&name).unwrap().taints = vec![taint];
    let before = today(&file);
    let lower = [Action::Resize { group: name.clone(), min: 0, max: 24 }];
    let after = before.with(&from_zero::first_steps(&lower, &before));
    for tags in [&*after.group(&name).unwrap().tags, &spot_copy(&file).tags] {
        assert!(tags[&key] == "a:NoSchedule" && tags.len() < 25, "{tags:#?}");
    }
}
