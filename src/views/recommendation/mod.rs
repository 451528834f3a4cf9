//! What to change, for a terminal and as a page. The new groups also come as eksctl and Terraform files.

pub mod eksctl;
pub mod terraform;

use super::{
    html::{self, card, figure, notes},
    terminal::{Screen, Style, percent, whole_dollars},
};
use crate::{
    model::text::counted,
    recommendation::{Line, Recommendation},
};
use maud::html;

pub const HEADINGS: [&str; 4] = [">SAVING/MONTH", ">RISK", ">EVICTIONS/DAY", "CHANGE"];
const KEY: &str = "These figures are simulated on your own pods, and each line is on top of the lines before it. \
    Risk is the share of the capacity that is interrupted in a month, by the spot advisor's bands.";
/// What a copy of the file needs from the groups that exist, and that no API which the helper reads tells.
const COPY_THE_REST: &str =
    "Copy the node role, security groups, image and user data from your present groups.";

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

impl Recommendation {
    fn headline(&self) -> String {
        let (now, after) = (self.monthly_cost, self.monthly_cost_after);
        if self.changes.is_empty() {
            return format!(
                "Nothing is worth changing: no change that was tried saves 1% of your {} a month.",
                whole_dollars(now)
            );
        }
        format!(
            "{} would take the bill from {} to {} a month, {:.0}% less.",
            counted(self.changes.len(), "change"),
            whole_dollars(now),
            whole_dollars(after),
            (1.0 - after / now) * 100.0
        )
    }

    fn price(&self) -> String {
        format!(
            "Risk goes from {} to {}, and evictions from {:.0} to {:.0} a day.",
            percent(self.risk),
            percent(self.risk_after),
            self.evictions_a_day,
            self.evictions_a_day_after
        )
    }

    fn further(&self) -> impl Iterator<Item = String> {
        self.further_savings.iter().map(|one| {
            format!("About {} a month with {}: {}", whole_dollars(one.monthly_saving), one.flag, one.change)
        })
    }

    fn all_notes(&self) -> impl Iterator<Item = String> {
        let files = (!self.new_groups.is_empty())
            .then(|| "-o eksctl and -o terraform give the new groups".to_owned());
        files.into_iter().chain(self.notes.clone())
    }

    pub fn show(&self, screen: &mut Screen) {
        screen.heading(self.headline());
        if !self.changes.is_empty() {
            screen.paragraph("", self.price(), None);
            screen.blank();
            let numbered = (1..)
                .zip(&self.changes)
                .map(|(number, line)| [vec![format!("{number}.")], row(line)].concat());
            screen.table(&[&[">"][..], &HEADINGS].concat(), numbered);
        }
        for (number, line) in
            (1..).zip(&self.changes).filter(|(_, line)| line.steps.len() + line.cautions.len() > 0)
        {
            screen.heading(format!("For line {number}"));
            line.steps.iter().for_each(|step| screen.paragraph("- ", step, None));
            line.cautions.iter().for_each(|caution| screen.paragraph("! ", caution, Some(Style::Caution)));
        }
        if let Some(table) = &self.priorities {
            screen.heading("Your priority table afterwards");
            table.lines().for_each(|line| screen.line(line, None));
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
                list(group.zones.iter().map(|name| &**name).collect()),
            ]
        });
        let text = |title: &str, text: &str| card(title, html! { pre.scroll { (text) } });
        let body = html! {
            header { h1 { (self.headline()) } span.faint { (self.region) } }
            div.figures {
                (figure("a month now", &whole_dollars(self.monthly_cost)))
                (figure("a month afterwards", &whole_dollars(self.monthly_cost_after)))
                (figure(&format!("risk afterwards, from {}", percent(self.risk)), &percent(self.risk_after)))
                (figure(&format!("evictions a day afterwards, from {:.0}", self.evictions_a_day), &format!("{:.0}", self.evictions_a_day_after)))
            }
            @if !self.changes.is_empty() {
                (card("What to change", html! { (html::table(&HEADINGS, self.changes.iter().map(row))) small { (KEY) } }))
            }
            @for line in self.changes.iter().filter(|line| line.steps.len() + line.cautions.len() > 0) {
                (card(&line.change, html! { ul {
                    @for step in &line.steps { li { (step) } }
                    @for caution in &line.cautions { li.warn { (caution) } }
                } }))
            }
            (notes("Further savings, which you would have to allow", self.further()))
            (notes("Notes", &self.notes))
            @if let Some(table) = &self.priorities { (text("Your priority table afterwards", table)) }
            (card("Every group afterwards", html::table(&["GROUP", "MARKET", ">MIN", ">MAX", "TYPES", "ZONES"], fleet)))
            @if !self.new_groups.is_empty() {
                div.grid { (text("For eksctl", &eksctl::config(self))) (text("For Terraform", &terraform::config(self))) }
            }
        };
        html::page("What to change", html! {}, body, html::SORTING_SCRIPT)
    }
}
