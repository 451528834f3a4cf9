//! The steps that add a group, or change its sizes.

use super::{Scene, Sentence, Step, word};
use crate::{
    model::{text::some_of, *},
    recommendation::{action::Action, new_group::NewGroup},
};

impl Scene<'_> {
    fn resize_command(&self, group: &Group, min: u32, max: u32, raises_minimum: bool) -> String {
        let region = word(&self.cluster.snapshot.region);
        match group.tags.eks_names() {
            Some((cluster, nodegroup)) => {
                let which = format!(
                    "--region {region} --cluster-name {} --nodegroup-name {}",
                    word(cluster),
                    word(nodegroup)
                );
                let update = format!(
                    "aws eks update-nodegroup-config {which} --scaling-config minSize={min},maxSize={max}"
                );
                if !raises_minimum {
                    return update;
                }
                // EKS refuses a minimum above the desired size.
                format!(
                    "desired=$(aws eks describe-nodegroup {which} --query nodegroup.scalingConfig.desiredSize --output text) &&\n  \
                     {update},desiredSize=$((desired > {min} ? desired : {min}))"
                )
            }
            None => format!(
                "aws autoscaling update-auto-scaling-group --region {region} --auto-scaling-group-name {} --min-size {min} --max-size {max}",
                word(&group.name)
            ),
        }
    }

    pub(super) fn resize(&self, name: &GroupName, min: u32, max: u32) -> Option<Step> {
        let (group, short) = (self.cluster.group(name)?, self.names.of(name));
        let text = match min.cmp(&group.min_size) {
            std::cmp::Ordering::Less => format!(
                "Set the minimum size of {short} to {min}. Leave its desired size to the autoscaler, since AWS would end nodes without a drain"
            ),
            std::cmp::Ordering::Greater => {
                format!(
                    "Set the minimum size of {short} to {min}, since the autoscaler could not grow it from zero for the pods that select it"
                )
            }
            std::cmp::Ordering::Equal => {
                format!("Raise the maximum size of {short} to {max}, so that on-demand can always grow")
            }
        };
        // A later step of the line has the same cautions.
        let is_drained = self.actions.iter().any(|action| matches!(action, Action::Drain(_)));
        let pods = self.pods_on(|one| one.name == *name && min < group.min_size && !is_drained);
        let needs_eks = (min == 0 && group.min_size > 0 && group.tags.is_managed()).then(|| {
            let text = format!("The autoscaler needs eks:DescribeNodegroup to grow {short} from zero for pods that select its labels");
            Sentence::from(&*text)
        });
        let (old_min, old_max) = (group.min_size, group.max_size);
        let way_back = Step::new(format!(
            "Give {short} the minimum size {old_min} and the maximum size {old_max} again"
        ))
        .by(self.resize_command(group, old_min, old_max, old_min > min));
        let step = Step::new(text).after(self.cautions_for_scale_down(&pods)).after(needs_eks);
        Some(step.by(self.resize_command(group, min, max, min > old_min)).undone_by(way_back))
    }

    pub(super) fn add_group(&self, new: &NewGroup) -> Option<Step> {
        let (original, catalog) = (self.cluster.group(&new.copy_of)?, &self.cluster.snapshot.catalog);
        let changed = [
            (new.market() != original.usual_market())
                .then(|| format!("the capacity type {}", new.market().capacity_type())),
            (*new.types != *original.types).then(|| match &new.types[..] {
                [only] => format!("the type {only}"),
                all => format!("the types {}", some_of(all, usize::MAX)),
            }),
            (!new
                .zones
                .iter()
                .eq(Vec::from_iter(std::collections::BTreeSet::from_iter(original.zones.iter()))))
            .then(|| format!("the zones {}", some_of(&new.zones, usize::MAX))),
            Some(format!("a size from {} to {}", new.min_size, new.max_size)),
        ];
        let oldest = original.types.iter().filter_map(InstanceType::generation).min();
        let older = Vec::from_iter(new.types.iter().filter(|one| one.generation() < oldest));
        let short = self.names.of(&original.name);
        let cautions = [
            (!older.is_empty()).then(|| {
                format!(
                    "Pods may run slower on {}, of the generation before that of {short}",
                    some_of(older, usize::MAX)
                )
            }),
            (new.is_arm && original.types.first().is_some_and(|own| catalog.class(own).arch != Arch::Arm64))
                .then(|| "Every image, those of DaemonSets too, must be built for arm64".to_owned()),
        ];
        let changes = Vec::from_iter(changed.into_iter().flatten()).join("; ");
        let name = word(&new.name);
        let delete = format!(
            "eksctl delete nodegroup --region {} --cluster {} --name {name}",
            word(&self.cluster.snapshot.region),
            word(original.tags.cluster_name().unwrap_or("CLUSTER"))
        );
        Some(
            Step::new(format!("Add the group {}, as a copy of {short} with {changes}. It needs the same node role, security groups, image and user data", new.name))
                .after(cautions.into_iter().flatten().map(|text| Sentence::from(&*text)))
                .by(format!("# Save groups.yaml from the end of this ticket, and complete it first.\neksctl create nodegroup -f groups.yaml --include {name}"))
                .undone_by(Step::new(format!("Drain and delete {}", new.name)).by(delete)),
        )
    }
}
