//! What an instance type is: its size, its class and the quota that it counts against.

use super::{InstanceType, Market};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Eight GiB weigh as much as one vCPU, which is about how AWS prices them.
pub const GIB_PER_UNIT: f64 = 8.0;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    /// Reads both AWS's and Kubernetes' spellings.
    pub fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().trim_end_matches("_mac") {
            "amd64" | "x86_64" | "x86-64" => Some(Self::Amd64),
            "arm64" | "aarch64" => Some(Self::Arm64),
            _ => None,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
pub enum Accelerator {
    #[strum(to_string = "GPU")]
    Gpu,
    Neuron,
    #[strum(to_string = "FPGA")]
    Fpga,
    #[strum(to_string = "media accelerator")]
    Media,
    #[strum(to_string = "accelerator")]
    Other,
}

/// Types of one class can stand in for each other; those of different classes cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Class {
    pub arch: Arch,
    pub accelerator: Option<Accelerator>,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.arch)?;
        self.accelerator.map_or(Ok(()), |accelerator| write!(f, " {accelerator}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub vcpus: u32,
    pub memory_gib: f64,
    pub arch: Arch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accelerators: Option<Accelerators>,
    /// How many pods its network interfaces have addresses for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_slots: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_old_generation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accelerators {
    pub kind: Accelerator,
    pub count: u32,
}

impl Spec {
    pub fn class(&self) -> Class {
        Class { arch: self.arch, accelerator: self.accelerators.map(|a| a.kind) }
    }

    /// Burstable and flex types slow down under lasting load, and metal ones boot slowly. The other families are built
    /// for special work, and some have few pod slots or a quota of their own.
    pub fn suits_any_pod(&self, name: &InstanceType) -> bool {
        name.is_c_m_or_r() && !name.contains("-flex") && !name.contains(".metal") && !self.is_old_generation
    }

    /// vCPU + GiB/8, whatever accelerators it has.
    pub fn capacity(&self) -> f64 {
        f64::from(self.vcpus) + self.memory_gib / GIB_PER_UNIT
    }

    /// What a price is divided by: accelerators where there are any, else vCPU + GiB/8.
    pub fn units(&self) -> f64 {
        match self.accelerators {
            // A fractional GPU is listed with a count of zero.
            Some(accelerators) => f64::from(accelerators.count.max(1)),
            None => self.capacity(),
        }
    }
}

/// The families that share one vCPU quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Quota {
    Standard,
    #[strum(to_string = "G and VT")]
    GAndVt,
    P,
    P5,
    X,
    F,
    Inf,
    #[strum(to_string = "DL")]
    Dl,
    Trn,
    #[strum(to_string = "HPC")]
    Hpc,
    #[strum(to_string = "High Memory")]
    HighMemory,
    Mac,
}

impl InstanceType {
    /// Splits `c6gd.large` into `c`, `6` and `gd`.
    fn name_parts(&self) -> (&str, &str, &str) {
        let family = self.family();
        let (series, rest) =
            family.split_at(family.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(family.len()));
        let (generation, options) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        (series, generation, options)
    }

    /// `g4dn` of `g4dn.xlarge`. The types of a family have the same model of accelerator.
    pub fn family(&self) -> &str {
        self.split('.').next().unwrap_or_default()
    }

    pub fn generation(&self) -> Option<u32> {
        self.name_parts().1.parse().ok()
    }

    /// The letters of its name that tell of more than the maker of its CPU, such as the `d` of local disks.
    pub fn extras(&self) -> &str {
        let options = self.name_parts().2;
        options.strip_prefix(['a', 'i', 'g']).unwrap_or(options)
    }

    /// Whether a vCPU of it does at least as much as one of `other`, of the same architecture.
    pub fn is_no_slower_than(&self, other: &Self) -> bool {
        // AMD's CPUs were slower than Intel's until the sixth generation. From the seventh, a vCPU is a whole core.
        let speed = |one: &Self| {
            let (generation, is_amd) = (i64::from(one.generation()?), one.name_parts().2.starts_with('a'));
            let for_amd = match generation {
                ..=5 => -1,
                6 => 0,
                7.. => 3,
            };
            Some(2 * generation + if is_amd { for_amd } else { 0 })
        };
        self.generation() >= other.generation() && speed(self) >= speed(other)
    }

    /// By which a regional Reserved Instance covers other sizes of its family. `None` for metal.
    pub fn normalized_size(&self) -> Option<f64> {
        let size = self.split_once('.')?.1;
        let smaller =
            ["nano", "micro", "small", "medium", "large", "xlarge"].iter().position(|one| *one == size);
        let larger = || Some(8.0 * size.strip_suffix("xlarge")?.parse::<f64>().ok()?);
        smaller.map(|place| 0.25 * f64::from(1 << place)).or_else(larger)
    }

    pub fn is_burstable(&self) -> bool {
        self.name_parts().0 == "t"
    }

    pub fn is_c_m_or_r(&self) -> bool {
        matches!(self.name_parts(), ("c" | "m" | "r", ..))
    }

    pub fn quota(&self, market: Market) -> Quota {
        match self.name_parts() {
            ("p", "5", _) if market == Market::Spot => Quota::P5,
            ("p", ..) => Quota::P,
            ("g" | "gr" | "vt", ..) => Quota::GAndVt,
            ("x", ..) => Quota::X,
            ("f", ..) => Quota::F,
            ("inf", ..) => Quota::Inf,
            ("dl", ..) => Quota::Dl,
            ("trn", ..) => Quota::Trn,
            ("hpc", ..) => Quota::Hpc,
            ("u", ..) => Quota::HighMemory,
            ("mac", ..) => Quota::Mac,
            _ => Quota::Standard,
        }
    }

    /// The class by AWS's naming rules, for when EC2 has not described the type.
    pub fn class_by_name(&self) -> Class {
        let (series, generation, options) = self.name_parts();
        let is_arm = series == "a" || options.starts_with('g') || (series, generation) == ("mac", "2");
        let accelerator = match (series, generation) {
            ("p" | "g" | "gr", _) | ("dl", "1") => Some(Accelerator::Gpu),
            ("inf" | "trn", _) => Some(Accelerator::Neuron),
            ("f", _) => Some(Accelerator::Fpga),
            ("vt", _) => Some(Accelerator::Media),
            ("dl", _) => Some(Accelerator::Other),
            _ => None,
        };
        Class { arch: if is_arm { Arch::Arm64 } else { Arch::Amd64 }, accelerator }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_letter_does_not_decide_the_quota() {
        for (name, spot, on_demand) in [
            ("i3.large", Quota::Standard, Quota::Standard),
            ("im4gn.large", Quota::Standard, Quota::Standard),
            ("inf2.xlarge", Quota::Inf, Quota::Inf),
            ("dl1.24xlarge", Quota::Dl, Quota::Dl),
            ("trn1.2xlarge", Quota::Trn, Quota::Trn),
            ("vt1.3xlarge", Quota::GAndVt, Quota::GAndVt),
            ("p5en.48xlarge", Quota::P5, Quota::P),
            ("u-6tb1.56xlarge", Quota::HighMemory, Quota::HighMemory),
            ("", Quota::Standard, Quota::Standard),
        ] {
            let name = InstanceType::from(name);
            assert_eq!((name.quota(Market::Spot), name.quota(Market::OnDemand)), (spot, on_demand));
        }
    }

    #[test]
    fn an_older_or_slower_type_is_told_by_its_name() {
        for (new, old, is_no_slower) in [
            ("m5a", "m5", false),
            ("m6a", "m5", true),
            ("r6a", "r6i", true),
            ("m5", "m6i", false),
            ("m7i", "m7a", false),
            ("m7a", "m8i", false),
            ("m8g", "m7g", true),
        ] {
            assert_eq!(InstanceType::from(new).is_no_slower_than(&old.into()), is_no_slower, "{new} {old}");
        }
    }

    #[test]
    fn a_name_tells_the_class() {
        for (name, class) in [
            ("m5.large", "amd64"),
            ("c6gd.large", "arm64"),
            ("a1.large", "arm64"),
            ("g4dn.xlarge", "amd64 GPU"),
            ("g5g.xlarge", "arm64 GPU"),
            ("inf2.xlarge", "amd64 Neuron"),
        ] {
            assert_eq!(InstanceType::from(name).class_by_name().to_string(), class);
        }
    }
}
