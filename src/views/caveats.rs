//! What stands before any figure in dollars: which commitments it knows of, and that it is one moment's.

use super::terminal::{Screen, Style, whole_dollars};
use crate::{
    model::{ShortNames, text::counted},
    pricing::{CommitmentNotice, UsualCost},
};
use maud::{Markup, html};

const GROUPS_SHOWN: usize = 3;

pub fn show_notice(screen: &mut Screen, notice: Option<&CommitmentNotice>) {
    let Some(CommitmentNotice { text, hint, .. }) = notice else { return };
    screen.paragraph(
        "!  ",
        format!("{text}{}", if hint.is_some() { ":" } else { "." }),
        Some(Style::Caution),
    );
    hint.iter().flat_map(|hint| hint.lines()).for_each(|line| screen.line(format!("     {line}"), None));
}

pub fn notice(notice: Option<&CommitmentNotice>) -> Markup {
    html! {
        @if let Some(CommitmentNotice { text, hint, .. }) = notice {
            p.warn { (text) "." }
            @if let Some(hint) = hint { pre.scroll { (hint) } }
        }
    }
}

pub fn one_moment(usual: &[UsualCost], names: &ShortNames) -> String {
    let each = usual.iter().take(GROUPS_SHOWN).map(|one| {
        format!(
            " {} has {} now, and had {:.1} on average in the last {}: it usually costs {} a month, not {}.",
            names.of(&one.group),
            counted(one.nodes, "node"),
            one.usual_nodes,
            counted(one.days, "day"),
            whole_dollars(one.usual_monthly_cost),
            whole_dollars(one.monthly_cost)
        )
    });
    let more = usual.len().saturating_sub(GROUPS_SHOWN);
    let more = (more > 0).then(|| format!(" -o json has {} like that.", counted(more, "more group")));
    format!("A month here is this one moment, taken for 730 hours.{}", String::from_iter(each.chain(more)))
}
