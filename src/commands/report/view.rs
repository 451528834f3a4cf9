//! The report for a terminal, and as one self-contained page.

use super::{
    Report,
    nodes::Named,
    tables::{Table, monthly},
};
use crate::views::{
    caveats,
    html::{self, card, figure, notes},
    terminal::{Screen, Style},
};
use maud::html;

impl Report {
    fn title(&self) -> String {
        format!("Cluster cost in {} at {:.0}", self.region, self.time)
    }

    pub fn missing_parts(&self) -> impl Iterator<Item = String> {
        self.missing.iter().map(|(part, why)| format!("{part}: {why}")).chain(self.assumed_flags())
    }

    /// Worth saying only where some node's verdict may rest on them.
    fn assumed_flags(&self) -> Option<String> {
        self.return_to_spot
            .assumption
            .clone()
            .filter(|_| !self.drain.is_empty() || !self.return_to_spot.fates(false).is_empty())
    }

    pub fn show(&self, screen: &mut Screen) {
        screen.heading(self.title());
        caveats::show_notice(screen, self.commitment_notice.as_ref());
        screen.paragraph("", caveats::one_moment(&self.usual_costs, &self.names), None);
        for (label, value) in self.figures() {
            screen.paragraph("", format!("{value:>22}  {label}"), None);
        }
        screen.list("Hint problems", &self.hint_problems, Some(Style::Bad));
        for Table { title, headings, rows, rows_in_a_terminal, key, .. } in self.tables() {
            screen.heading(title);
            screen.first_rows(&headings, rows, rows_in_a_terminal, "-o html");
            key.iter().for_each(|key| screen.paragraph("", key, Some(Style::Faint)));
        }
        screen.list("Missing", self.missing_parts(), Some(Style::Caution));
    }

    pub fn page(&self) -> String {
        let chart = |title: &str, costs: Vec<(&str, f64)>| {
            let priced = costs.into_iter().filter(|(_, hourly)| *hourly > 0.0);
            let rows = Vec::from_iter(priced.map(|(name, hourly)| (name.to_owned(), hourly)));
            html! { @if !rows.is_empty() { (card(&format!("{title}, a month"), html::largest_bars(rows, monthly))) } }
        };
        fn cost(named: &Named) -> (&str, f64) {
            (&named.name, named.sum.hourly_cost)
        }
        let idle = self.totals.as_ref().and_then(|totals| Some(("(idle)", totals.hourly_idle_cost?)));
        let namespaces = self.allocation.namespaces.iter().map(|share| (&*share.name, share.hourly_cost));
        let (totals, figures): (Vec<_>, Vec<_>) =
            self.figures().into_iter().partition(|(label, _)| label.starts_with("cost"));
        let (leading, rest): (Vec<_>, Vec<_>) = self.tables().into_iter().partition(|table| table.leads);
        let tiles = |figures: Vec<(&str, String)>| html! { div.figures { @for (label, value) in figures { (figure(label, &value)) } } };
        let cards = |tables: Vec<Table>| html! { @for table in tables { (card(&table.title, html! { (html::table(&table.headings, table.rows)) @if let Some(key) = table.key { small { (key) } } })) } };
        let body = html! {
            header { h1 { (self.title()) } span.faint { "EC2 list prices" } }
            (caveats::notice(self.commitment_notice.as_ref()))
            p { (caveats::one_moment(&self.usual_costs, &self.names)) }
            (notes("Hint problems", &self.hint_problems))
            (tiles(totals))
            (cards(leading))
            (notes("Missing", self.missing_parts()))
            (tiles(figures))
            div.grid {
                (chart("Groups", self.groups.iter().map(|group| (self.names.of(&group.named.name), group.named.sum.hourly_cost)).collect()))
                (chart("Namespaces", idle.into_iter().chain(namespaces).collect()))
                (chart("Markets", self.markets.iter().map(cost).collect()))
                (chart("Zones", self.zones.iter().map(cost).collect()))
            }
            (cards(rest))
        };
        html::page("Cluster cost", html! {}, body, html::SORTING_SCRIPT)
    }
}
