//! A minimum size that holds nodes which the autoscaler would remove.

use super::{Change, Kind, for_each_group};
use crate::model::Market;
use crate::recommendation::{
    Request, action::Action, least_size::least_size, prerequisites::Actions, proposal::Proposal,
};

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    for_each_group(so_far, |set, member, name| {
        let (group, min) = (member.group, least_size(set, member, false, so_far));
        (min < group.min_size && member.is_replaceable).then(|| {
            Change::new(
                Kind::ResizeGroup,
                format!("Lower the minimum size of {name} from {} to {min}", group.min_size),
                Actions::before_evictions(so_far, |one| {
                    one.name == group.name && member.market() == Market::OnDemand
                })
                .ending_with(Action::Resize {
                    group: group.name.clone(),
                    min,
                    max: group.max_size,
                }),
            )
        })
    })
}
