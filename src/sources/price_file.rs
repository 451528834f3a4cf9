//! `--on-demand-prices`: a CSV file that stands in for the Pricing API.

use super::file;
use crate::{
    inputs::table::{self, Column},
    model::{InstanceType, OnDemandPrices, Os, Price, Region},
};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

const MAX_MIB: u64 = 8;
const COLUMNS: [Column; 4] = [
    Column::required("instance type", &["instancetype", "type", "instance", "apiname"]),
    Column::required(
        "price",
        &["price", "hourlyprice", "ondemandprice", "ondemand", "usd", "priceusd", "priceperhour", "cost"],
    ),
    Column::optional("os", &["os", "operatingsystem", "platform"]),
    Column::optional("region", &["region", "regioncode"]),
];

#[derive(Clone, Debug)]
pub struct PriceFile {
    pub path: PathBuf,
    /// Standard input or a pipe can be read only once.
    piped: Arc<OnceLock<Result<String, String>>>,
}

impl From<OsString> for PriceFile {
    fn from(path: OsString) -> Self {
        Self { path: path.into(), piped: Arc::default() }
    }
}

impl PriceFile {
    pub fn read(&self, region: &Region) -> Result<OnDemandPrices, String> {
        let read = || file::read(&self.path, MAX_MIB).map_err(|error| error.to_string());
        let is_piped = self.path == Path::new("-") || self.path.metadata().is_ok_and(|file| !file.is_file());
        let text = if is_piped { self.piped.get_or_init(read).clone() } else { read() }?;
        parse(&text, region).map_err(|why| format!("{}: {why}", file::name(&self.path)))
    }
}

fn parse(text: &str, region: &Region) -> Result<OnDemandPrices, String> {
    let mut prices = OnDemandPrices::new();
    table::read(text, &COLUMNS, |[instance_type, price, os, row_region]| {
        if !row_region.is_empty() && !row_region.eq_ignore_ascii_case(region) {
            return Ok(());
        }
        let os = match &*os.to_ascii_lowercase() {
            "" | "linux" | "linux/unix" => Os::Linux,
            "windows" => Os::Windows,
            other => return Err(format!("{other:?} is not an operating system; write linux or windows")),
        };
        let instance_type: InstanceType = table::instance_type(instance_type)?;
        let Some(price): Option<Price> = table::price(price)? else { return Ok(()) };
        match prices.entry(os).or_default().insert(instance_type.clone(), price) {
            Some(other) if other != price => {
                Err(format!("{instance_type} has two prices; keep one, or add a region or os column"))
            }
            _ => Ok(()),
        }
    })?;
    if prices.is_empty() {
        Err(format!("it has no price for {region}; write lines such as m5.large,0.096"))
    } else {
        Ok(prices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linux(text: &str) -> Result<Vec<(String, f64)>, String> {
        let prices = parse(text, &"us-east-1".into())?;
        Ok(prices[&Os::Linux].iter().map(|(name, price)| (name.to_string(), price.hourly())).collect())
    }

    #[test]
    fn a_file_is_read_as_people_and_spreadsheets_save_it() {
        for text in [
            "c5.large,0.085\nm5.large,0.096",
            "c5.large\u{fffd},0.085\u{fffd}$\nm5.large,\u{fffd}0.096",
            "instance type,price\r\n\"c5.large\",\"0.085\"\r\n\r\n,\r\n M5.large , $0.096 \r\n",
            "sep=;\nOur prices\n\nPrice (USD);Instance_Type\n0,085;c5.large\n0,096;m5.large\n",
            "# from the console\nc5.large\t0.085\nm5.large\t9.6e-2\nx1.large\t0\nx2.large\tN/A\n",
            "region,instance_type,price,vcpu\neu-west-1,c5.large,0.1,2\nus-east-1,c5.large,0.085,2\nus-east-1,m5.large,0.096,2",
            "c5.large,0.085\nm5.large,0.096\nm5.large,0.188,windows\nm5.large,0.096",
        ] {
            assert_eq!(
                linux(text),
                Ok(vec![("c5.large".into(), 0.085), ("m5.large".into(), 0.096)]),
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_comma_is_a_decimal_mark_also_above_one_dollar() {
        assert_eq!(linux("g5.xlarge;1,006"), Ok(vec![("g5.xlarge".into(), 1.006)]));
    }

    #[test]
    fn a_doubtful_line_is_refused_with_its_number() {
        for (text, says) in [
            ("c5.large,0.085\nm5.large,cheap", "line 2: \"cheap\" is not a price"),
            ("c5.large,0.085\nm5.large,-1", "line 2: \"-1\" is not a price"),
            ("c5.large;0.085\np4d.24xlarge;1,234.5", "line 2: \"1,234.5\" is not a price"),
            ("type,price\nm5.large,0,096", "line 2: it has more values than the header"),
            ("c5.large,0.085\nc5.large,0.09", "line 2: c5.large has two prices"),
            ("c5.large,0.085\nlarge,0.09", "line 2: \"large\" is not an instance type"),
            ("type,price\n", "no price for us-east-1"),
            ("m5large,0.096\nc5.large,0.085", "line 1: \"m5large\" is not an instance type"),
        ] {
            let error = linux(text).unwrap_err();
            assert!(error.contains(says), "{error}");
        }
    }
}
