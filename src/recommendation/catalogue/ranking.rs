//! The helper's ranking in place of a fixed table.

use super::{Change, Kind, moves::open_to_spot};
use crate::recommendation::{Request, action::Action, proposal::Proposal};

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    let Some(mut actions) = so_far.helper.is_none().then(|| open_to_spot(so_far)).flatten() else {
        return Vec::new();
    };
    actions.push(Action::RunHelper(None));
    vec![Change::new(Kind::RunHelper, "Let ca-priority-helper rank the groups".to_owned(), actions.all)]
}
