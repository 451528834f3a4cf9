//! The whole list on the shop and the publisher.

use super::*;
use crate::scheduling::{Draft, Pick, Search};
use std::collections::BTreeSet;

/// The same pods on the same nodes, as a scheduler would place them in another order.
fn dealt_anew(mut file: SnapshotFile, seed: u64) -> SnapshotFile {
    let cluster = file.cluster.take().unwrap();
    let mut draft = Draft::new(cluster.listed_state());
    cluster.nodes.iter().for_each(|(name, node)| draft.put_node(name.clone(), node.clone().into()));
    let mut pods =
        Vec::from_iter(cluster.pods.iter().flat_map(|alike| alike.replicas.iter().map(|one| alike.pod(one))));
    fastrand::Rng::with_seed(seed).shuffle(&mut pods);
    // The large ones would find no room at the end.
    pods.sort_by_key(|pod| (!pod.spec.is_daemon, pod.spec.shape.requests.millicpu < 2000));
    for (number, pod) in pods.into_iter().enumerate() {
        let mut pod = Pod { uid: (*number.to_string()).into(), ..pod };
        if !pod.spec.is_daemon {
            let search = Search { pick: Pick::Emptiest, must_be_sure: false, is_open: &|_, _| true };
            pod.node = draft.rooms_for(&[Pod { node: None, ..pod.clone() }.into()], search).unwrap().pop();
        }
        draft.put_pod(pod);
    }
    let bounds =
        cluster.workloads.iter().filter_map(|one| Some((one.workload.clone(), one.bounds?))).collect();
    file.cluster = Some(RunningCluster::of(draft.cluster(), cluster.autoscaler.clone(), &bounds));
    file
}

fn share_saved(list: &List) -> f64 {
    1.0 - list.monthly_cost() / list.today.monthly_cost
}

/// Gives the list for the pods as they were found.
fn holds_when_dealt_anew_and_is_done_once_applied(file: SnapshotFile, least_share: f64) -> List {
    let [found, anew] =
        [file.clone(), dealt_anew(file, 1)].map(|file| list(&today(&file), Request::default()));
    let of = |list: &List| {
        Vec::from_iter(
            list.lines.iter().map(|line| (line.change.summary.clone(), line.effect.monthly_saving)),
        )
    };
    let both = (of(&found), of(&anew));
    assert_eq!(BTreeSet::from_iter(kinds(&found)), BTreeSet::from_iter(kinds(&anew)), "{both:#?}");
    assert!((share_saved(&found) - share_saved(&anew)).abs() < 0.03, "{both:#?}");
    assert!(share_saved(&found).min(share_saved(&anew)) > least_share, "{both:#?}");

    let applied = Proposal { added_groups: Vec::new(), ..found.afterwards().unwrap().clone() };
    let again = of(&list(&applied, Request::default()));
    assert!(again.iter().all(|(line, _)| both.0.iter().all(|(earlier, _)| earlier != line)), "{again:#?}");
    found
}

#[test]
fn the_shop_saves_a_quarter_with_no_new_group() {
    let found = holds_when_dealt_anew_and_is_done_once_applied(shop(), 0.25);
    assert_eq!(found.afterwards().unwrap().added_groups, []);
}

#[test]
fn the_publisher_saves_half_and_no_database_goes_to_spot() {
    let found = holds_when_dealt_anew_and_is_done_once_applied(publisher(), 0.5);
    let after = found.afterwards().unwrap();
    let facts = after.workload_facts();
    let on_spot = after.workload_pods_on(&after.nodes_of(|group| group.usual_market() == Market::Spot));
    assert!(
        on_spot.len() > 50 && on_spot.iter().all(|alike| !facts.has_a_disk(alike) && !facts.is_single(alike))
    );
    assert_eq!((after.added_groups.len(), after.snapshot.groups.len()), (1, 2));
}
