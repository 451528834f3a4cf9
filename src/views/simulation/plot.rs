//! One line for each strategy, over time.

use super::{card, time};
use crate::simulation::measure::{Outcome, Sample};
use maud::{Markup, html};

/// Earlier lines are wider, so that one which a later line covers still shows at its edges.
const WIDEST_LINE: f64 = 3.6;
const NARROWING: f64 = 0.35;

/// At most seven, in seconds, from 0 up to `end`.
fn round_times(end: u64) -> impl Iterator<Item = u64> {
    const MINUTES: [u64; 9] = [5, 10, 30, 60, 3 * 60, 6 * 60, 12 * 60, 24 * 60, 7 * 24 * 60];
    let mut steps = MINUTES.into_iter().map(|minutes| minutes * 60);
    (0..=end).step_by(steps.find(|step| step * 6 >= end).unwrap_or(30 * 24 * 3600) as usize)
}

/// With a `baseline`, each line is its difference from that one, so that close lines can be told apart.
pub fn over_time(
    title: &str,
    strategies: &[Outcome],
    baseline: Option<&Outcome>,
    value: fn(&Sample) -> f64,
    show: fn(f64) -> String,
) -> Markup {
    let line = |outcome: &Outcome| {
        let base = |index| baseline.and_then(|baseline| baseline.timeline.get(index)).map_or(0.0, value);
        let points = outcome
            .timeline
            .iter()
            .enumerate()
            .map(|(index, sample)| (sample.at_seconds, value(sample) - base(index)));
        Vec::from_iter(points.filter(|(_, value)| value.is_finite()))
    };
    let lines = Vec::from_iter(strategies.iter().map(line));
    let end = lines.iter().flatten().map(|(at, _)| *at).max().unwrap_or(0).max(1);
    let values = || lines.iter().flatten().map(|(_, value)| *value);
    let (bottom, top) = (values().fold(0.0, f64::min), values().fold(f64::MIN_POSITIVE, f64::max));
    let (x, y) =
        (|share: f64| 56.0 + 360.0 * share, |value: f64| 160.0 - 150.0 * (value - bottom) / (top - bottom));
    let points = |line: &[(u64, f64)]| {
        String::from_iter(
            line.iter().map(|(at, value)| format!("{:.1},{:.1} ", x(*at as f64 / end as f64), y(*value))),
        )
    };
    let label = |value: f64| match baseline {
        Some(_) if value < 0.0 => format!("-{}", show(-value)),
        Some(_) if value > 0.0 => format!("+{}", show(value)),
        _ => show(value),
    };
    // A label too near that of zero would be printed over it.
    let marks = [bottom, top]
        .into_iter()
        .filter(|value| (y(*value) - y(0.0)).abs() > 12.0 && value.abs() > f64::MIN_POSITIVE)
        .chain([0.0]);
    let title = baseline.map_or_else(
        || format!("{title}, over time"),
        |baseline| format!("{title}: the difference from {}", baseline.name),
    );
    let plot = html! {
        svg viewBox="0 0 440 182" role="img" aria-label=(title) {
            @for value in marks {
                line x1=(x(0.0)) x2=(x(1.0)) y1=(y(value)) y2=(y(value)) {}
                text x="50" y=(y(value) + 4.0) text-anchor="end" { (label(value)) }
            }
            @for at in round_times(end) { text x=(x(at as f64 / end as f64)) y="176" text-anchor="middle" { (time(at)) } }
            @for (index, line) in lines.iter().enumerate() {
                polyline class={ "c" (index) } stroke-width=(format!("{:.1}", WIDEST_LINE - NARROWING * index as f64)) points=(points(line)) {}
            }
        }
        p.legend { @for (index, outcome) in strategies.iter().enumerate() { span { i class={ "c" (index) } {} (outcome.name) } } }
    };
    card(&title, plot)
}
