//! What pods ask for, and what nodes have to give.

use super::GIB_PER_UNIT;
use serde::{Serialize, Serializer, ser::SerializeStruct};
use std::{
    cmp::Ordering,
    iter::Sum,
    ops::{Add, AddAssign, Mul, Sub, SubAssign},
};

pub const MIB: f64 = 1024.0 * 1024.0;
pub const GIB: f64 = MIB * 1024.0;

/// Requests are whole numbers of these units, so their sums and differences are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub millicpu: f64,
    pub memory_bytes: f64,
    pub accelerators: f64,
    /// Pod slots, of which each pod takes one.
    pub pods: f64,
}

impl Resources {
    /// One pod without accelerators.
    pub const fn pod(millicpu: f64, mib: f64) -> Self {
        Self { millicpu, memory_bytes: mib * MIB, accelerators: 0.0, pods: 1.0 }
    }

    pub fn cpu(self) -> f64 {
        self.millicpu / 1000.0
    }

    pub fn gib(self) -> f64 {
        self.memory_bytes / GIB
    }

    /// vCPU + GiB/8.
    pub fn units(self) -> f64 {
        self.cpu() + self.gib() / GIB_PER_UNIT
    }

    /// Combines the two, resource by resource.
    pub fn with(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            millicpu: combine(self.millicpu, other.millicpu),
            memory_bytes: combine(self.memory_bytes, other.memory_bytes),
            accelerators: combine(self.accelerators, other.accelerators),
            pods: combine(self.pods, other.pods),
        }
    }

    pub fn holds(self, other: Self) -> bool {
        self.millicpu >= other.millicpu
            && self.memory_bytes >= other.memory_bytes
            && self.accelerators >= other.accelerators
            && self.pods >= other.pods
    }

    /// Its CPU and memory as shares of `whole`.
    pub fn shares_of(self, whole: Self) -> [f64; 2] {
        [self.millicpu / whole.millicpu, self.memory_bytes / whole.memory_bytes]
    }

    /// By CPU, and then by memory.
    pub fn by_size(&self, other: &Self) -> Ordering {
        self.millicpu.total_cmp(&other.millicpu).then(self.memory_bytes.total_cmp(&other.memory_bytes))
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, |a, b| a + b)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, |a, b| a - b)
    }
}

impl Mul<f64> for Resources {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        self.with(self, |amount, _| amount * times)
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Self::add)
    }
}

/// The form in the report's JSON.
impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Resources", 3)?;
        fields.serialize_field("cpu", &self.cpu())?;
        fields.serialize_field("memory_bytes", &self.memory_bytes)?;
        fields.serialize_field("accelerators", &self.accelerators)?;
        fields.end()
    }
}
