//! Finds every autoscaler, and checks that together they manage the groups that are ranked.

use super::{Check, Subject, Verdict, scale_down};
use crate::{
    aws::AwsError,
    cluster::Cluster,
    model::{
        Group, GroupName, TagFilter,
        text::{counted, some_of},
    },
    sources::autoscaler_flags::DISCOVERY_FLAG,
    sources::{
        autoscaler_flags::{Autoscaler, find},
        autoscaler_status,
    },
};
use std::collections::BTreeSet;

const FLAGS: &str = "autoscaler's flags";
const SAME_GROUPS: &str = "autoscaler's groups";

/// An error says why they are not known.
type Managed = Result<BTreeSet<GroupName>, String>;

pub async fn examine(cluster: &Cluster, subject: &Subject<'_>, groups: Option<&[Group]>) -> Vec<Check> {
    let ranked: Option<BTreeSet<_>> =
        groups.map(|groups| groups.iter().map(|group| group.name.clone()).collect());
    let (found, mut checks) = match find(cluster).await {
        Ok(found) if found.is_empty() => {
            (found, vec![Verdict::NotRun.on(FLAGS, "no Deployment runs cluster-autoscaler; wherever it runs, it needs --expander=priority,least-waste")])
        }
        Ok(found) => (found, Vec::new()),
        Err(error) => (Vec::new(), vec![Verdict::NotRun.on(FLAGS, error)]),
    };
    let managed =
        futures::future::join_all(found.iter().map(|autoscaler| by_flags(autoscaler, subject))).await;
    let (running, stopped): (Vec<_>, Vec<_>) =
        found.iter().zip(managed).partition(|(autoscaler, _)| autoscaler.replicas > 0);
    for (autoscaler, _) in &stopped {
        let verdict = if running.is_empty() { Verdict::Fail } else { Verdict::Warn };
        checks.push(verdict.on(
            "autoscaler's replicas",
            format!("{} has replicas: 0, so it grows nothing; scale it up, or remove it", autoscaler.name),
        ));
    }

    let has_other_groups = |(_, managed): &(_, Managed)| {
        managed
            .as_ref()
            .ok()
            .zip(ranked.as_ref())
            .is_some_and(|(own, ranked)| !own.is_empty() && own.is_disjoint(ranked))
    };
    let all = if running.is_empty() { stopped } else { running };
    let (is_alone, has_one_of_ours) = (all.len() <= 1, !all.iter().all(has_other_groups));
    let (others, ours): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|one| has_one_of_ours && has_other_groups(one));
    checks.extend(
        ours.iter()
            .flat_map(|(autoscaler, _)| autoscaler.checks(&cluster.namespace, subject.output_configmap)),
    );
    if subject.moves.moves_nodes() {
        let priority = placeholder_priority(cluster, subject).await;
        checks.extend(ours.iter().flat_map(|(one, _)| scale_down::examine(one, &priority)));
    }
    for (autoscaler, _) in others {
        checks.push(Verdict::Warn.on(
            "another autoscaler",
            format!(
                "{} manages only groups that are not ranked, so the ranking does not steer it",
                autoscaler.name
            ),
        ));
    }

    // A status is the surest word on an autoscaler's groups, but it speaks for one alone.
    let managed = match by_status(cluster, subject).await.filter(|_| is_alone) {
        Some(managed) => Ok(managed),
        None if ours.is_empty() => Err("neither its status nor its flags can be read".to_owned()),
        None => ours
            .into_iter()
            .map(|(_, managed)| managed)
            .collect::<Result<Vec<_>, _>>()
            .map(|each| each.into_iter().flatten().collect()),
    };
    checks.push(same_groups(managed, ranked));
    checks
}

async fn placeholder_priority(cluster: &Cluster, subject: &Subject<'_>) -> Result<i32, String> {
    let Some(class) = &subject.moves.placeholder_priority_class else { return Ok(0) };
    cluster
        .priority_of(class)
        .await
        .map_err(|error| error.to_string())?
        .ok_or(format!("there is no PriorityClass {class}"))
}

async fn by_status(cluster: &Cluster, subject: &Subject<'_>) -> Option<BTreeSet<GroupName>> {
    let status =
        autoscaler_status::of_config_map(&cluster.config_map(subject.status_configmap).await.ok()??).ok()?;
    (status.is_current(jiff::Timestamp::now()) && !status.groups.is_empty())
        .then(|| status.groups.into_keys().collect())
}

/// The groups that its discovery tags and `--nodes` flags give it.
async fn by_flags(autoscaler: &Autoscaler, subject: &Subject<'_>) -> Managed {
    if autoscaler.untidy_discovery().is_some() {
        return Err(format!("the discovery flag of {} must be mended first", autoscaler.name));
    }
    let mut names: BTreeSet<_> = autoscaler
        .values("nodes")?
        .iter()
        .filter_map(|spec| spec.splitn(3, ':').nth(2))
        .map(GroupName::from)
        .collect();
    let filters = autoscaler
        .values(DISCOVERY_FLAG)?
        .iter()
        .map(|spec| spec.parse())
        .collect::<Result<Vec<TagFilter>, _>>()?;
    if let Some((filter, aws)) = TagFilter::all_of(&filters).zip(subject.aws.as_ref().ok()) {
        match aws.discover(&filter, &mut Default::default()).await {
            Ok(groups) => names.extend(groups.into_iter().map(|group| group.name)),
            Err(AwsError::NoGroups { .. }) => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    Ok(names)
}

fn same_groups(managed: Managed, ranked: Option<BTreeSet<GroupName>>) -> Check {
    let Some(ranked) = ranked else {
        return Verdict::NotRun.on(SAME_GROUPS, "discovery found none to compare");
    };
    let fix = "give both the same discovery tags";
    match managed {
        Err(why) => Verdict::NotRun.on(SAME_GROUPS, why),
        Ok(managed) if managed == ranked => {
            Verdict::Pass.on(SAME_GROUPS, format!("it manages the same {}", counted(ranked.len(), "group")))
        }
        Ok(managed) if !managed.is_subset(&ranked) => Verdict::Fail.on(
            SAME_GROUPS,
            format!(
                "it manages groups that are not ranked ({}); {fix}",
                some_of(managed.difference(&ranked), 3)
            ),
        ),
        Ok(managed) => Verdict::Fail.on(
            SAME_GROUPS,
            format!(
                "it does not manage some ranked groups ({}); {fix}",
                some_of(ranked.difference(&managed), 3)
            ),
        ),
    }
}
