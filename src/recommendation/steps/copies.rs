//! The steps that add a group: make it with one node, see that node Ready, and only then let it grow.

use super::{Scene, Sentence, Step, groups::set_sizes, word};
use crate::{
    model::{text::some_of, *},
    recommendation::{
        alike_groups::selected_labels,
        new_group::{Maker, NewGroup},
    },
};

impl Scene<'_> {
    pub(super) fn add_group(&self, new: &NewGroup) -> Vec<Step> {
        vec![self.make(new), self.tag(new), self.try_out(new)]
    }

    /// The options by which the AWS CLI finds a managed node group, whose name is in `$nodegroup`.
    fn options_for(&self, new: &NewGroup) -> Option<(String, String)> {
        let Maker::Eks(cluster) = &new.maker else { return None };
        let (region, cluster) = (word(&self.cluster.snapshot.region), word(cluster));
        Some((
            format!("nodegroup={} # its whole name, if your own code has added to that", word(&new.name)),
            format!(r#"--region {region} --cluster-name {cluster} --nodegroup-name "$nodegroup""#),
        ))
    }

    fn cautions_for_copying(&self, new: &NewGroup) -> Vec<Sentence> {
        let (short, catalog) = (&new.original, &self.cluster.snapshot.catalog);
        let types = self.cluster.group(&new.copy_of).map(|group| &group.types[..]).unwrap_or_default();
        let oldest = types.iter().filter_map(InstanceType::generation).min();
        let older = Vec::from_iter(new.types.iter().filter(|one| one.generation() < oldest));
        let cautions = [
            (!older.is_empty()).then(|| {
                let older = some_of(older, usize::MAX);
                format!("Pods may run slower on {older}, of the generation before that of {short}")
            }),
            (new.is_arm && types.first().is_some_and(|own| catalog.class(own).arch != Arch::Arm64))
                .then(|| "Every image, those of DaemonSets too, must be built for arm64".to_owned()),
            Some(format!(
                "Give the copy a node role of its own with the same policies, since deleting {short} would delete a role that it owns. \
                 Whatever names the old role must name the new one too: an aws-auth ConfigMap or access entry that you manage, or the policy of an ECR repository or a KMS key. \
                 If the copy shares the launch template of {short}, keep that for as long as the copy exists"
            )),
            new.definition.as_ref().err().map(|why| format!("No file can hold this copy, since {why}")),
        ];
        cautions.into_iter().flatten().map(|text| Sentence::from(&*text)).collect()
    }

    fn make(&self, new: &NewGroup) -> Step {
        let named = match new.maker {
            Maker::Owner => ". Give its Auto Scaling group that name, since the priority table goes by it",
            _ => "",
        };
        let step = Step::new(format!("{}{named}", new.instruction())).after(self.cautions_for_copying(new));
        let way_back = Step::new(format!("Drain {}, and delete it with the tool that made it", new.name));
        let Ok(definition) = &new.definition else { return step.undone_by(way_back) };
        let (name, region) = (word(&new.name), word(&self.cluster.snapshot.region));
        step.by(format!(
            "# Do it in your own code. Or run recommend -o terraform > copies.tf, check copies_to_make in it, and apply.\n\
             # Or save groups.yaml from the end of this ticket, and run:\n\
            eksctl create nodegroup -f groups.yaml --include {name}"
        ))
        .undone_by(way_back.by(format!(
            "# The head of the Terraform file says how it is done there.\n\
             eksctl delete nodegroup --region {region} --cluster {} --name {name}",
            word(&definition.cluster)
        )))
    }

    fn tag(&self, new: &NewGroup) -> Step {
        let text = format!(
            "See that the Auto Scaling group of {} has these tags, so that the autoscaler finds it and can grow it from zero",
            new.name
        );
        let block = String::from_iter(
            new.tags.iter().map(|(key, value)| format!("{}: {}\n", text::quoted(key), text::quoted(value))),
        );
        let commands = self.options_for(new).map(|(variable, options)| {
            let group = format!(
                r#""$(aws eks describe-nodegroup {options} --query 'nodegroup.resources.autoScalingGroups[0].name' --output text)""#
            );
            format!("# A file has set the others. In your own code, set them too.\n{variable}\n{}", self.tag_commands([(group, &new.tags)].into_iter()))
        });
        Step::new(text).showing(block).by(commands.unwrap_or_default())
    }

    fn try_out(&self, new: &NewGroup) -> Step {
        let (selected, NewGroup { name, min_size, max_size, .. }) = (selected_labels(self.cluster), new);
        let labels = new.nodes.labels.iter().filter(|(key, _)| selected.contains(key));
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
        let with = if labels.is_empty() {
            String::new()
        } else {
            format!(", with {}", some_of(&labels, usize::MAX))
        };
        let text = format!(
            "Wait until the node of {name} is Ready{with}. Then set the group's minimum size to {min_size} and its maximum to {max_size}, in your own code too if you made it there. \
             If no such node comes within 15 minutes, delete the group and stop"
        );
        let commands = self.options_for(new).map(|(variable, options)| {
            let market = format!("{CAPACITY_TYPE_LABEL}={}", new.market.capacity_type());
            let others = word(&[&[market][..], &labels].concat().join(",")).into_owned();
            format!(
                "{variable}\n\
                 kubectl wait node -l \"{NODEGROUP_LABEL}=$nodegroup\",{others} --for condition=Ready --timeout 15m &&\n  {}",
                set_sizes(&options, *min_size, *max_size, *min_size > 1)
            )
        });
        Step::new(text).by(commands.unwrap_or_default())
    }
}
