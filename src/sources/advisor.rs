//! The Spot Instance Advisor's feed, from a URL or a file.

use super::{Board, FetchError, file, poll::Polled};
use crate::model::{Advisor, Band, InstanceType, Os, Rating, Region, Source, Spec, text::error_chain};
use reqwest::{StatusCode, Url, header};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr, time::Duration};

pub const DEFAULT_URL: &str = "https://spot-bid-advisor.s3.amazonaws.com/spot-advisor-data.json";
const MAX_MIB: u64 = 32;
/// AWS lists about a thousand types, in rows of under 100 bytes.
const MAX_ROWS: usize = 20_000;
const MAX_ROW_BYTES: usize = 1024;
const TIMEOUT: Duration = Duration::from_secs(30);
const NAME: &str = "the spot advisor feed";

#[derive(Clone, Debug)]
pub enum Location {
    Url(Url),
    File(PathBuf),
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            None if text.is_empty() => DEFAULT_URL.parse(),
            None => Ok(Self::File(text.into())),
            Some(("file", path)) => Ok(Self::File(path.into())),
            Some(("http" | "https", _)) => Url::parse(text).map(Self::Url).map_err(|error| error.to_string()),
            Some(_) => Err("give an http or https URL, or the path of a file".to_owned()),
        }
    }
}

pub struct Feed {
    location: Location,
    region: Region,
    interval: Duration,
    /// Of the last reply that parsed, so that a bad one is fetched again.
    etag: Option<header::HeaderValue>,
}

impl Feed {
    pub fn new(location: &Location, region: &Region, interval: Duration) -> Self {
        Self { location: location.clone(), region: region.clone(), interval, etag: None }
    }

    /// `None` if it has not changed.
    pub async fn fetch(&mut self) -> Result<Option<Advisor>, FetchError> {
        let (text, etag) = match &self.location {
            Location::File(path) => (file::read(path, MAX_MIB), None),
            Location::Url(url) => {
                let fix = "where it cannot be reached, give --spot-advisor-url a mirror or a file";
                let reply =
                    self.download(url).await.map_err(|why| format!("cannot fetch {NAME}: {why}; {fix}"))?;
                let Some((bytes, etag)) = reply else { return Ok(None) };
                (file::decode(bytes, NAME, MAX_MIB), etag)
            }
        };
        let advisor = parse(&text.map_err(|error| error.to_string())?, &self.region)?;
        self.etag = etag;
        Ok(Some(advisor))
    }

    async fn download(&self, url: &Url) -> Result<Option<(Vec<u8>, Option<header::HeaderValue>)>, String> {
        // A mirror's URL may hold a token.
        let explain = |error: reqwest::Error| error_chain(&error.without_url());
        let client = reqwest::Client::builder().timeout(TIMEOUT).build().map_err(explain)?;
        let mut request = client.get(url.clone()).header(header::ACCEPT_ENCODING, "gzip");
        if let Some(etag) = &self.etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let mut response = request.send().await.map_err(explain)?;
        match response.status() {
            StatusCode::NOT_MODIFIED if self.etag.is_some() => return Ok(None),
            StatusCode::OK => {}
            other => return Err(format!("the server answered {other}")),
        }
        let within_limit = |length: u64| {
            if length > MAX_MIB << 20 {
                Err(format!("it is over the limit of {MAX_MIB} MiB"))
            } else {
                Ok(())
            }
        };
        within_limit(response.content_length().unwrap_or(0))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            within_limit((bytes.len() + chunk.len()) as u64)?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(Some((bytes, response.headers().get(header::ETAG).cloned())))
    }
}

impl Polled for Feed {
    fn interval(&self) -> Duration {
        self.interval
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        if let Some(advisor) = self.fetch().await? {
            board.set(Source::Advisor, advisor, |facts| &mut facts.catalog.advisor);
        }
        Ok(())
    }
}

/// An object whose values are left unparsed.
#[derive(Default)]
struct Rows<'a>(BTreeMap<String, &'a RawValue>);

impl<'de: 'a, 'a> Deserialize<'de> for Rows<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> de::Visitor<'de> for Rows<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, row)) = entries.next_entry()? {
            self.0.insert(name, row);
            if self.0.len() > MAX_ROWS {
                return Err(de::Error::custom(format!("an object has over {MAX_ROWS} entries")));
            }
        }
        Ok(self)
    }
}

/// Other regions are skipped unparsed. A row that makes no sense is only missing data.
fn parse(text: &str, region: &Region) -> Result<Advisor, FetchError> {
    #[derive(Deserialize)]
    struct Document<'a> {
        #[serde(borrow)]
        spot_advisor: Rows<'a>,
        #[serde(borrow, default)]
        instance_types: Rows<'a>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Systems<'a> {
        #[serde(borrow)]
        linux: Rows<'a>,
        windows: Rows<'a>,
    }
    let malformed = |error: serde_json::Error| {
        let guess = if text.trim_start().starts_with('<') {
            "it is a web page, perhaps a proxy's".to_owned()
        } else {
            error.to_string()
        };
        format!("{NAME} is not the JSON that was expected ({guess}); check --spot-advisor-url and any proxy")
    };
    let document: Document = serde_json::from_str(text).map_err(malformed)?;
    let own = document.spot_advisor.0.get(&**region).map(|own| serde_json::from_str::<Systems>(own.get()));
    let own = own.transpose().map_err(malformed)?.unwrap_or_default();

    let mut advisor = Advisor::default();
    for (os, rows) in [(Os::Linux, own.linux), (Os::Windows, own.windows)] {
        for (name, row) in &rows.0 {
            let [Some(band), saving] = numbers(row, ["r", "s"]) else { continue };
            let Some(band) = u8::try_from(band as i64).ok().and_then(|band| Band::try_from(band).ok()) else {
                continue;
            };
            let instance_type = InstanceType::from(name.as_str());
            let class = instance_type.class_by_name();
            if let Some([Some(cores @ 1.0..), Some(memory_gib @ 0.01..1e6)]) =
                document.instance_types.0.get(name).map(|row| numbers(row, ["cores", "ram_gb"]))
                && class.accelerator.is_none()
            {
                advisor.sizes.insert(
                    instance_type.clone(),
                    Spec {
                        vcpus: cores as u32,
                        memory_gib,
                        arch: class.arch,
                        accelerators: None,
                        pod_slots: None,
                        is_old_generation: false,
                    },
                );
            }
            advisor
                .ratings
                .entry(os)
                .or_default()
                .insert(instance_type, Rating { band, saving_percent: saving.map(|s| s as i32) });
        }
    }
    if advisor.ratings.is_empty() {
        let message = format!("{NAME} has no ratings for {region}; it covers neither China nor GovCloud");
        return Err(FetchError { message, is_lasting: !document.spot_advisor.0.is_empty() });
    }
    Ok(advisor)
}

fn numbers(row: &RawValue, fields: [&str; 2]) -> [Option<f64>; 2] {
    let row: serde_json::Value = Some(row.get())
        .filter(|row| row.len() < MAX_ROW_BYTES)
        .and_then(|row| serde_json::from_str(row).ok())
        .unwrap_or_default();
    let number = |field: &str| {
        row.get(field).and_then(|value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()))
    };
    fields.map(|field| number(field).filter(|number: &f64| number.is_finite()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sound_rows_of_the_own_region_are_kept() {
        let text = r#"{"instance_types": {"m5.large": {"cores": 2, "ram_gb": 8.0}, "g5.xlarge": {"cores": 4, "ram_gb": 16}},
            "spot_advisor": {"eu-west-1": 7, "us-east-1": {"Windows": {"m5.large": {"r": 0}}, "Linux": {
                "m5.large": {"r": "2", "s": -62}, "g5.xlarge": {"r": 4, "s": 70}, "a.b": {"r": 9}, "c.d": {"r": -1}, "e.f": null}}}}"#;
        let advisor = parse(text, &"us-east-1".into()).unwrap();
        let linux: Vec<_> = advisor.ratings[&Os::Linux]
            .iter()
            .map(|(t, r)| (&**t, r.band.number(), r.saving_percent))
            .collect();
        assert_eq!(linux, [("g5.xlarge", 4.0, Some(70)), ("m5.large", 2.0, Some(-62))]);
        assert_eq!(advisor.ratings[&Os::Windows].len(), 1);
        assert_eq!(
            advisor.sizes.iter().map(|(t, spec)| (&**t, spec.units())).collect::<Vec<_>>(),
            [("m5.large", 3.0)]
        );
    }
}
