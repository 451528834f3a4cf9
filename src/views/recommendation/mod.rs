//! What to change, for a terminal and as a page. The new groups also come as eksctl and Terraform files.

pub mod eksctl;
mod files;
pub mod markdown;
pub mod terraform;

use super::{
    caveats,
    html::{self, card, figure, notes},
    terminal::{Screen, Style, dollars, percent, whole_dollars},
};
use crate::{
    model::text::counted,
    recommendation::{Line, PlanToBuy, Recommendation, Step},
};
use maud::html;

pub const HEADINGS: [&str; 4] = [">SAVING/MONTH", ">RISK", ">EVICTIONS/DAY", "CHANGE"];
const NUMBERED_HEADINGS: [&str; 5] = [">", HEADINGS[0], HEADINGS[1], HEADINGS[2], HEADINGS[3]];
const RISK: &str = "Risk, the share of capacity that AWS interrupts in a month,";
const NAMES_ON_A_SCREEN: usize = 3;
const KEY: &str = "These figures are simulated on your own pods, and each change is on top of those before it. \
    Risk comes from the spot advisor's bands. Evictions a day are those by the autoscaler and by moves, without interruptions.";

/// Never `-0.0`.
fn signed(amount: f64, places: usize) -> String {
    let scale = 10_f64.powi(places as i32);
    format!("{:+.places$}", (amount * scale).round() / scale + 0.0)
}

pub fn row(line: &Line) -> Vec<String> {
    vec![
        whole_dollars(line.monthly_saving),
        signed(line.added_risk * 100.0, 1) + " pts",
        signed(line.added_evictions_a_day, 0),
        line.change.clone(),
    ]
}

/// Its heading, and what it binds the owner to.
fn plan_to_buy(plan: &PlanToBuy) -> (String, String) {
    let hourly = dollars(plan.hourly_commitment);
    let owned = if plan.hourly_owned > 0.0 {
        format!(", beyond the {} an hour that you have committed already", dollars(plan.hourly_owned))
    } else {
        String::new()
    };
    (
        format!(
            "Last, and not in the totals: a Savings Plan of {hourly} an hour would save {} a month more",
            whole_dollars(plan.monthly_saving)
        ),
        format!(
            "That is a Compute Savings Plan for one year with nothing upfront, at {:.0}% under on-demand. By the last {} and the changes above, on-demand use does not fall below it{owned}. \
             It binds you to pay {} over the year, whether you use it or not. So buy it only once the changes have settled, and then state it in the hint commitments.",
            plan.discount * 100.0,
            counted(plan.days_seen, "day"),
            whole_dollars(plan.yearly_commitment)
        ),
    )
}

/// What it takes to apply a line.
fn effort(line: &Line) -> String {
    let (nodes, pods) = (counted(line.nodes_drained, "node"), counted(line.evictions_once, "pod"));
    format!("Applying it drains {nodes}, and evicts or restarts about {pods}.")
}

fn show_step(number: usize, step: &Step, screen: &mut Screen) {
    for caution in &step.cautions {
        screen.paragraph(
            "!  ",
            format!("Before step {number}: {}", caution.with_names(NAMES_ON_A_SCREEN)),
            Some(Style::Caution),
        );
    }
    screen.paragraph(&format!("{number}. "), step.what.with_names(NAMES_ON_A_SCREEN), None);
    step.block
        .iter()
        .flat_map(|block| block.lines())
        .for_each(|line| screen.line(format!("     {line}"), None));
}

impl Recommendation {
    fn less(&self, after: f64) -> String {
        format!("{} a month, {:.0}% less", whole_dollars(after), (1.0 - after / self.monthly_cost) * 100.0)
    }

    fn headline(&self) -> String {
        let now = whole_dollars(self.monthly_cost);
        if self.changes.is_empty() && self.commitment_notice.as_ref().is_some_and(|one| one.keeps_nodes) {
            return "Nothing can be advised until you say which of your nodes are paid for already."
                .to_owned();
        } else if self.changes.is_empty() {
            return format!(
                "Nothing is worth changing: no change that was tried saves 2% of your {now} a month."
            );
        }
        format!(
            "{} would take the bill from {now} to {}.",
            counted(self.changes.len(), "change"),
            self.less(self.monthly_cost_after)
        )
    }

    /// What the list costs in interruptions, and what is left of it without those.
    fn price(&self) -> Option<String> {
        let (risk, after) = (percent(self.risk), percent(self.risk_after));
        let goes = format!("{RISK} goes from {risk} to {after}.");
        let without = match self.monthly_cost_at_the_same_risk {
            _ if self.changes.is_empty() => return None,
            _ if risk == after => return Some(format!("{RISK} stays at {risk}.")),
            _ if self.risk_after < self.risk => return Some(goes),
            cost if cost < self.monthly_cost => {
                format!("--max-risk={risk} gives another list: {}", self.less(cost))
            }
            _ => "nothing is worth changing".to_owned(),
        };
        Some(format!("{goes} With no more interruptions than today, {without}."))
    }

    /// Which cluster it is about, and when.
    fn subject(&self) -> String {
        let cluster = self.cluster_name.as_ref().map(|name| format!("{name} in ")).unwrap_or_default();
        format!("{cluster}{}, {}", self.region, self.time.strftime("%F"))
    }

    fn numbered_rows(&self) -> impl Iterator<Item = Vec<String>> {
        (1..).zip(&self.changes).map(|(number, line)| [vec![format!("{number}.")], row(line)].concat())
    }

    fn further(&self) -> impl Iterator<Item = String> {
        self.further_savings.iter().map(|one| {
            format!("About {} a month with {}: {}", whole_dollars(one.monthly_saving), one.flag, one.change)
        })
    }

    fn all_notes(&self) -> impl Iterator<Item = String> {
        let files =
            if self.new_groups.is_empty() { "" } else { "; -o eksctl and -o terraform give the new groups" };
        let forms = (!self.changes.is_empty()).then(|| {
            format!("-o markdown gives a ticket, with all names, the commands and the way back{files}")
        });
        forms.into_iter().chain(self.notes.clone())
    }

    pub fn show(&self, screen: &mut Screen) {
        screen.heading(self.headline());
        caveats::show_notice(screen, self.commitment_notice.as_ref());
        self.price().iter().for_each(|price| screen.paragraph("", price, None));
        screen.paragraph("", caveats::one_moment(&self.usual_costs, &self.names), None);
        self.warnings
            .iter()
            .for_each(|warning| screen.paragraph("!  ", format!("{warning}."), Some(Style::Caution)));
        if !self.changes.is_empty() {
            screen.blank();
            screen.table(&NUMBERED_HEADINGS, self.numbered_rows());
        }
        for (number, line) in (1..).zip(&self.changes) {
            screen.heading(format!("Change {number}: {}", line.change));
            screen.paragraph("", effort(line), Some(Style::Faint));
            (1..).zip(&line.procedure).for_each(|(number, step)| show_step(number, step, screen));
        }
        if let Some((heading, text)) = self.savings_plan.as_ref().map(plan_to_buy) {
            screen.heading(heading);
            screen.paragraph("", text, None);
        }
        screen.list("Further savings, which you would have to allow", self.further(), None);
        screen.list("Notes", self.all_notes(), None);
        screen.blank();
        screen.paragraph("", KEY, Some(Style::Faint));
    }

    pub fn page(&self) -> String {
        let fleet = self.fleet.iter().map(|group| {
            let list = |items: Vec<&str>| items.join(", ");
            vec![
                format!("{}{}", self.names.of(&group.name), if group.is_new { " (new)" } else { "" }),
                group.market.to_string(),
                group.min_size.to_string(),
                group.max_size.to_string(),
                list(group.instance_types.iter().map(|name| &**name).collect()),
                list(
                    group.zones.iter().map(|name| name.strip_prefix(&*self.region).unwrap_or(name)).collect(),
                ),
            ]
        });
        let text = |title: &str, text: &str| card(title, html::to_copy(text));
        let body = html! {
            header { h1 { (self.headline()) } span.faint { (self.subject()) } }
            (caveats::notice(self.commitment_notice.as_ref()))
            @if let Some(price) = self.price() { p { (price) } }
            p { (caveats::one_moment(&self.usual_costs, &self.names)) }
            @for warning in &self.warnings { p.warn { (warning) "." } }
            div.figures {
                (figure("a month now", &whole_dollars(self.monthly_cost)))
                (figure("a month afterwards", &whole_dollars(self.monthly_cost_after)))
                (figure(&format!("risk afterwards, from {}", percent(self.risk)), &percent(self.risk_after)))
                (figure(&format!("evictions a day afterwards, from {:.0}", self.evictions_a_day), &format!("{:.0}", self.evictions_a_day_after)))
            }
            @if !self.changes.is_empty() {
                (card("What to change", html! { (html::table(&NUMBERED_HEADINGS, self.numbered_rows())) small { (KEY) } }))
            }
            @for (number, line) in (1..).zip(&self.changes) {
                (card(&format!("Change {number}: {}", line.change), html! { p.faint { (effort(line)) } ol {
                    @for step in &line.procedure { li {
                        @for caution in &step.cautions { p.warn { (caution.with_names(usize::MAX)) } }
                        p { (step.what.with_names(usize::MAX)) }
                        @if let Some(block) = &step.block { (html::to_copy(block)) }
                        @if !step.commands.is_empty() { details { summary { "Commands" } (html::to_copy(&step.commands)) } }
                    } }
                } }))
            }
            @if let Some((heading, text)) = self.savings_plan.as_ref().map(plan_to_buy) { (card(&heading, html! { (text) })) }
            (notes("Further savings, which you would have to allow", self.further()))
            (notes("Notes", &self.notes))
            @if let Some(table) = &self.priorities { (text("Your priority table afterwards", table)) }
            (card("Every group afterwards", html::table(&["GROUP", "MARKET", ">MIN", ">MAX", "TYPES", "ZONES"], fleet)))
            @if !self.new_groups.is_empty() {
                div.grid { (text("For eksctl", &eksctl::config(self))) (text("For Terraform", &terraform::config(self))) }
            }
        };
        html::page("What to change", html! {}, body, html::SORTING_AND_COPYING_SCRIPT)
    }
}
