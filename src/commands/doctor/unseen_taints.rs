//! Warns of taints that the autoscaler does not see on an empty managed node group.

use super::{Check, Verdict};
use crate::{
    aws::Aws,
    model::{Group, TEMPLATE_PREFIX, Taint, text::some_of},
    sources::managed_groups::CONCURRENT_CALLS,
};
use futures::{StreamExt, stream};

/// It skips a taint that EKS tells of without a value, but reads the same taint from a tag.
fn missing_tag(taint: &Taint, group: &Group) -> Option<String> {
    (taint.value.is_empty() && !group.tags.template().taints.contains(taint))
        .then(|| format!("{} with {TEMPLATE_PREFIX}taint/{}=:{}", group.name, taint.key, taint.effect))
}

/// `None` where there are none. The check of the permission says if EKS does not answer.
pub async fn examine(aws: &Aws, groups: &[Group]) -> Option<Check> {
    let may_be_empty = groups.iter().filter(|group| group.min_size == 0);
    let ask = Vec::from_iter(may_be_empty.filter_map(|group| {
        let names = group.tags.eks_names()?;
        Some(async move {
            let taints = aws.managed_group(names).await.ok()?.unwrap_or_default().taints;
            Some(Vec::from_iter(taints.iter().filter_map(|taint| missing_tag(taint, group))))
        })
    }));
    let answers = stream::iter(ask)
        .buffered(CONCURRENT_CALLS)
        .take_while(|answer| std::future::ready(answer.is_some()));
    let fixes = Vec::from_iter(answers.collect::<Vec<_>>().await.into_iter().flatten().flatten());
    (!fixes.is_empty()).then(|| {
        Verdict::Warn.on(
            "taints without a value",
            format!(
                "the autoscaler does not see these on an empty group, and may grow it for pods that cannot run there; tag the Auto Scaling group of {}",
                some_of(fixes, 4)
            ),
        )
    })
}
