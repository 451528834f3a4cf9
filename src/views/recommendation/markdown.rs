//! What to change as a ticket: the steps as commands, and the way back.

use super::{HEADINGS, KEY, effort, eksctl, plan_to_buy, row};
use crate::{
    model::text::one_line,
    recommendation::{Line, Recommendation, Step},
    views::caveats,
};

/// Names from the cluster stay text, whatever they hold.
fn text(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
    one_line(text).chars().flat_map(escaped).collect()
}

/// The fence is longer than any run of backticks inside.
fn code(language: &str, code: &str, indent: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let lines = String::from_iter(code.lines().map(|line| format!("{indent}{}\n", one_line(line))));
    format!("{indent}{fence}{language}\n{lines}{indent}{fence}\n\n")
}

fn numbered<'s>(steps: impl Iterator<Item = &'s Step>) -> String {
    let item = |(number, step): (usize, &Step)| {
        let lead = format!("{number}. ");
        let indent = " ".repeat(lead.len());
        let cautions =
            step.cautions.iter().map(|one| format!("**Caution:** {}", text(&one.with_names(usize::MAX))));
        let paragraphs = Vec::from_iter(cautions.chain([text(&step.what.with_names(usize::MAX))]));
        let block = step.block.as_ref().map(|block| code("yaml", block, &indent));
        let commands = (!step.commands.is_empty()).then(|| code("sh", &step.commands, &indent));
        let rest = String::from_iter(block.into_iter().chain(commands));
        format!("{lead}{}\n\n{rest}", paragraphs.join(&format!("\n\n{indent}")))
    };
    (1..).zip(steps).map(item).collect()
}

fn section((number, line): (usize, &Line)) -> String {
    format!(
        "## {number}. {}\n\n{}\n\n{}### The way back\n\n{}",
        text(&line.change),
        effort(line),
        numbered(line.procedure.iter()),
        numbered(line.procedure.iter().rev().filter_map(|step| step.way_back.as_deref()))
    )
}

pub fn ticket(recommendation: &Recommendation) -> String {
    let Recommendation { changes, warnings, notes, new_groups, .. } = recommendation;
    let mut ticket = format!("# {}\n\n", text(&recommendation.headline()));
    if let Some(notice) = &recommendation.commitment_notice {
        ticket += &format!("**Caution:** {}.\n\n", text(&notice.text));
        ticket.extend(notice.hint.as_ref().map(|hint| code("yaml", hint, "")));
    }
    ticket +=
        &format!("{}\n\n", text(&caveats::one_moment(&recommendation.usual_costs, &recommendation.names)));
    ticket.extend(recommendation.price().map(|price| format!("{}\n\n", text(&price))));
    ticket.extend(warnings.iter().map(|warning| format!("**Caution:** {}.\n\n", text(warning))));
    if !changes.is_empty() {
        let headings = HEADINGS.map(|heading| heading.trim_start_matches('>')).join(" | ");
        ticket += &format!("| | {headings} |\n|--:|--:|--:|--:|---|\n");
        for (number, line) in (1..).zip(changes) {
            let cells = Vec::from_iter(row(line).iter().map(|cell| text(cell)));
            ticket += &format!("| {number} | {} |\n", cells.join(" | "));
        }
        ticket += &format!(
            "\n{KEY}\n\nApply the changes in this order, and let each settle. To go back, begin with the last. Where Terraform, Helm or Argo CD manages an object, make the change there, or it will be reverted.\n\n"
        );
    }
    ticket.extend((1..).zip(changes).map(section));
    if let Some((heading, terms)) = recommendation.savings_plan.as_ref().map(plan_to_buy) {
        ticket += &format!("## {}\n\n{}\n\n", text(&heading), text(&terms));
    }
    if !new_groups.is_empty() {
        ticket += &format!("## groups.yaml\n\n{}", code("yaml", &eksctl::config(recommendation), ""));
    }
    ticket += "## Notes\n\n";
    ticket.extend(recommendation.further().chain(notes.clone()).map(|note| format!("- {}.\n", text(&note))));
    ticket
}
