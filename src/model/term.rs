//! The named parts of a score. Every explanation shown anywhere is a list of these.

use super::{Hold, InstanceType, Market, Reservation, ScoredPods, Zone, text::some_of};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use std::{collections::BTreeSet, fmt, sync::Arc};

/// No weight, hint or computed term goes past this, so sums stay exact, even as JSON numbers.
pub const MAX_POINTS: i64 = 1_000_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub reason: Reason,
    pub points: i64,
    /// In a group that buys in both markets: the market that this term is about, and its share.
    pub share: Option<(Market, u8)>,
}

impl Term {
    pub fn new(reason: Reason, points: f64) -> Self {
        let points = (points.round() as i64).clamp(-MAX_POINTS, MAX_POINTS);
        Self { reason, points, share: None }
    }
}

/// Why a term is there, with the facts behind it. The words are only made when someone reads them.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Base,
    Market(Market),
    #[strum(serialize = "market")]
    SpotWithoutSaving,
    Risk {
        mean_band: f64,
    },
    Price {
        hourly: f64,
    },
    UnitPrice {
        times_lowest: f64,
        pods: ScoredPods,
    },
    Oversize {
        units: f64,
        fitting_units: f64,
    },
    PoolSpread {
        nodes: f64,
    },
    #[strum(serialize = "pool-spread")]
    PoolShare {
        share: f64,
    },
    #[strum(serialize = "zone-spread")]
    ZoneNodes {
        nodes: u64,
    },
    ZoneSpread {
        above_emptiest: f64,
    },
    SpotSpread,
    Interruptions {
        faded_count: f64,
    },
    NextTry {
        /// The zones where spot has just run dry, if this group has another.
        away_from: Option<Arc<BTreeSet<Zone>>>,
        has_launched: bool,
    },
    Hint {
        pattern: Arc<str>,
    },
    Rule {
        summary: Arc<str>,
    },
    Tag,
    Reservation(Arc<Reservation>),
    /// `covered` is the share of the price of its next `nodes` that is paid for already.
    Commitment {
        nodes: u32,
        covered: f64,
    },
    NoFit,
    Accelerator,
    Architecture,
    Hold(Arc<Hold>),
    Unreadable(String),
}

impl Reason {
    /// The term's name in JSON, metrics and tables.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

/// Prints the facts behind the term, without its name or points.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Reason::Base => write!(f, "every group starts here"),
            Reason::Market(market) => write!(f, "it buys {market}"),
            Reason::SpotWithoutSaving => write!(f, "no spot bonus: spot costs as much as on-demand"),
            Reason::Risk { mean_band } => {
                let share = match *mean_band {
                    ..0.5 => "under 5%".to_owned(),
                    3.5.. => "over 20%".to_owned(),
                    band => format!("about {:.0}%", 2.5 + 5.0 * band),
                };
                write!(
                    f,
                    "AWS interrupts {share} of such instances a month ({} on its scale of 0 to 4)",
                    short(*mean_band)
                )
            }
            Reason::Price { hourly } => write!(f, "${hourly:.4} an hour for one instance"),
            Reason::UnitPrice { times_lowest, pods } => {
                write!(f, "{times_lowest:.2} times the lowest cost of running {pods}")
            }
            Reason::Oversize { units, fitting_units } => write!(
                f,
                "its nodes are {} times as large as suits a fleet of this size",
                short(units / fitting_units)
            ),
            Reason::PoolSpread { nodes } => write!(f, "nodes in its pool: {}", short(*nodes)),
            Reason::PoolShare { share } => {
                write!(f, "its pools would hold {:.1}% of the fleet's capacity each", share * 100.0)
            }
            Reason::ZoneNodes { nodes } => write!(f, "nodes in its zone: {nodes}"),
            Reason::ZoneSpread { above_emptiest } => {
                write!(
                    f,
                    "its zones would hold {:.1}% more of the fleet's capacity than the emptiest",
                    above_emptiest * 100.0
                )
            }
            Reason::SpotSpread => {
                write!(
                    f,
                    "as much as the most crowded spot group loses, or crowding alone could make on-demand win"
                )
            }
            Reason::Interruptions { faded_count } => {
                write!(
                    f,
                    "recent interruptions in its pools, with older ones counting less: {}",
                    short(*faded_count)
                )
            }
            Reason::NextTry { away_from: Some(zones), has_launched } => write!(
                f,
                "spot has just run dry in {}, and it has another zone{}",
                some_of(zones.iter(), 6),
                if *has_launched { " and launched lately" } else { "" }
            ),
            Reason::NextTry { away_from: None, .. } => {
                write!(f, "other spot has just run dry, and it launched lately")
            }
            Reason::Hint { pattern } => write!(f, "its name matches '{pattern}'"),
            Reason::Rule { summary } => f.write_str(summary),
            Reason::Tag => write!(f, "its ca-priority-helper/bonus tag"),
            Reason::Commitment { nodes, covered } => {
                let nodes = super::text::counted(*nodes as usize, "more node");
                write!(f, "your commitments have room: they would pay for {:.0}% of {nodes}", covered * 100.0)
            }
            Reason::Reservation(r) => {
                write!(f, "room for {} {} is reserved in {}", r.available, r.instance_type, r.zone)
            }
            Reason::NoFit => write!(
                f,
                "its nodes are too small for the waiting pods, so the groups that fit them come first"
            ),
            Reason::Architecture => write!(
                f,
                "no untainted arm64 node runs yet, and a pod that names no architecture may have an image for amd64 alone; a bonus for this group lifts it"
            ),
            Reason::Accelerator => write!(f, "it has accelerators, so every ordinary group comes first"),
            Reason::Hold(hold) => hold.fmt(f),
            Reason::Unreadable(why) => f.write_str(why),
        }?;
        match self.share {
            Some((market, percent)) => write!(f, " ({market}, {percent}% of its instances)"),
            None => Ok(()),
        }
    }
}

impl Serialize for Term {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut term = serializer.serialize_struct("Term", 3)?;
        term.serialize_field("name", self.reason.name())?;
        term.serialize_field("points", &self.points)?;
        term.serialize_field("detail", &self.to_string())?;
        term.end()
    }
}

fn short(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

/// What scoring used in place of a fact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumption {
    WorstBand(InstanceType),
    NoRiskTerm(InstanceType),
    NoPriceTerm(InstanceType),
    DerivedPrice { market: Market, instance_type: InstanceType, saving_percent: i32 },
    HighestUnitPrice(InstanceType),
    RegionalPrice(InstanceType, Zone),
    Discount { rule: Arc<str> },
}

impl Assumption {
    /// A discount is the user's own word; the others stand in for facts.
    pub fn is_missing_data(&self) -> bool {
        !matches!(self, Self::Discount { .. })
    }
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WorstBand(t) => write!(f, "no interruption rate for {t}: assumed the worst"),
            Self::NoRiskTerm(t) => write!(f, "no interruption rate for {t}: left out of the risk term"),
            Self::NoPriceTerm(t) => write!(f, "no price for {t}: left out of the price term"),
            Self::DerivedPrice { market, instance_type, saving_percent } => {
                write!(f, "no {market} price for {instance_type}: assumed a spot saving of {saving_percent}%")
            }
            Self::HighestUnitPrice(t) => {
                write!(f, "no price or size for {t}: assumed the highest price per unit")
            }
            Self::RegionalPrice(t, zone) => {
                write!(f, "no on-demand price for {t} in {zone}: assumed its region's")
            }
            Self::Discount { rule } => write!(f, "price lowered by {rule}"),
        }
    }
}

impl Serialize for Assumption {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
