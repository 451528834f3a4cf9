//! Checks of AWS permissions, the advisor feed and discovery.

use super::{Check, Subject, Verdict};
use crate::{
    aws::{Action, Aws, AwsError, LaunchCache},
    model::{
        Group,
        text::{counted, some_of},
    },
    sources::advisor::Feed,
};
use std::time::Duration;
use strum::VariantArray;

/// Also gives the groups that discovery found.
pub async fn examine(subject: &Subject<'_>) -> (Vec<Check>, Option<Vec<Group>>) {
    let aws = match &subject.aws {
        Ok(aws) => aws,
        Err(error) => {
            let rest = Verdict::NotRun.on("AWS permissions, the advisor and discovery", "they need a region");
            return (vec![Verdict::Fail.on("AWS region", error), rest], None);
        }
    };
    let (advisor, (discovery, groups)) = tokio::join!(advisor(aws, subject), discovery(aws, subject));
    let nodegroup = groups.iter().flatten().find_map(|group| group.tags.eks_names());
    let each = Action::VARIANTS.iter().map(|action| permission(aws, subject, *action, nodegroup));
    let permissions = futures::future::join_all(each).await.into_iter().flatten();
    let region = Verdict::Pass.on("AWS region", &aws.region);
    ([region].into_iter().chain(permissions).chain([advisor, discovery]).collect(), groups)
}

async fn permission(
    aws: &Aws,
    subject: &Subject<'_>,
    action: Action,
    nodegroup: Option<(&str, &str)>,
) -> Option<Check> {
    if let (Action::GetProducts, Some(prices)) = (action, subject.on_demand_prices) {
        return Some(match prices.read(&aws.region) {
            Ok(prices) => Verdict::Pass
                .on("on-demand prices", counted(prices.values().map(|types| types.len()).sum(), "price")),
            Err(why) => Verdict::Fail.on("on-demand prices", why),
        });
    } else if action == Action::DescribeScalingActivities && !subject.settings.learns_from_failures() {
        return Some(Verdict::NotRun.on(action, "it is not used while --failure-hold is 0s"));
    }
    let is_about_commitments =
        matches!(action, Action::DescribeSavingsPlans | Action::DescribeReservedInstances);
    if is_about_commitments && !subject.moves.moves_nodes() {
        return None;
    }
    Some(match aws.probe(action, nodegroup).await? {
        Ok(()) => Verdict::Pass.on(action, "allowed"),
        Err(error) if action == Action::DescribeNodegroup => {
            let meanwhile = "the labels and taints of a managed node group are known only from its nodes";
            Verdict::Warn.on(action, format!("{error}. Until then, {meanwhile}"))
        }
        Err(error) if is_about_commitments => {
            let meanwhile =
                "a move may give up a node that is paid for, unless the hint commitments states that";
            Verdict::Warn.on(action, format!("{error}. Until then, {meanwhile}"))
        }
        Err(error @ (AwsError::Denied { .. } | AwsError::Credentials { .. })) => {
            Verdict::Fail.on(action, error)
        }
        Err(error) => Verdict::NotRun.on(action, error),
    })
}

async fn advisor(aws: &Aws, subject: &Subject<'_>) -> Check {
    const NAME: &str = "spot advisor";
    match Feed::new(subject.advisor, &aws.region, Duration::ZERO).fetch().await {
        Ok(advisor) => {
            let ratings =
                advisor.map_or(0, |advisor| advisor.ratings.values().map(|types| types.len()).sum());
            Verdict::Pass.on(NAME, format!("{} for {}", counted(ratings, "rating"), aws.region))
        }
        Err(error) => Verdict::Fail.on(NAME, error),
    }
}

async fn discovery(aws: &Aws, subject: &Subject<'_>) -> (Check, Option<Vec<Group>>) {
    const NAME: &str = "discovery";
    let tags = match &subject.tags {
        Ok(tags) => tags,
        Err(fix) => {
            return (
                Verdict::Fail
                    .on(NAME, format!("neither a controller's tags nor the autoscaler's were found; {fix}")),
                None,
            );
        }
    };
    let groups = match aws.discover(tags, &mut LaunchCache::default()).await {
        Ok(groups) => groups,
        Err(error) => return (Verdict::Fail.on(NAME, error), None),
    };
    let faults = |group: &Group| {
        let faults = group.unreadable.clone().into_iter().chain(group.steering().warnings.clone());
        faults.map(|fault| format!("{}: {fault}", group.name)).collect::<Vec<_>>()
    };
    let faults: Vec<_> = groups.iter().flat_map(faults).collect();
    let found = format!("{tags} finds {}", counted(groups.len(), "group"));
    let check = if faults.is_empty() {
        Verdict::Pass.on(NAME, found)
    } else {
        Verdict::Warn.on(NAME, format!("{found}, but {}", some_of(faults, 3)))
    };
    (check, Some(groups))
}
