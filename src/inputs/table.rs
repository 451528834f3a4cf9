//! CSV files of prices, as people and spreadsheets save them.

use crate::model::{
    InstanceType, Price, Zone,
    text::{clipped, is_blank},
};

const MAX_LINE_BYTES: usize = 16 << 10;
const MAX_CELLS: usize = 1000;
const MAX_TITLE_LINES: usize = 100;

pub struct Column {
    name: &'static str,
    /// Headings in lower case, letters only.
    headings: &'static [&'static str],
    is_required: bool,
}

impl Column {
    pub const fn required(name: &'static str, headings: &'static [&'static str]) -> Self {
        Self { name, headings, is_required: true }
    }

    pub const fn optional(name: &'static str, headings: &'static [&'static str]) -> Self {
        Self { name, headings, is_required: false }
    }
}

/// Calls `row` with each data line's values, in the order of `columns`. Without a header, that
/// is also the order in the file. Titles, comments and empty lines are passed over.
pub fn read<const N: usize>(
    text: &str,
    columns: &[Column; N],
    mut row: impl FnMut([&str; N]) -> Result<(), String>,
) -> Result<(), String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if let Some(index) = text.lines().position(|line| line.len() > MAX_LINE_BYTES) {
        return Err(format!(
            "line {} is over the limit of 16 KiB; give a CSV file with one price on each line",
            index + 1
        ));
    }
    let mut titles = 0;
    let mut header: Option<([Option<usize>; N], usize)> = None;
    let mut has_begun = false;
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter(&text))
        .from_reader(text.as_bytes());
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        if record.len() > MAX_CELLS {
            return Err(format!(
                "line {} has over {MAX_CELLS} values; give one price on each line",
                line_of(&record, &text)
            ));
        }
        let cells: Vec<_> = record
            .iter()
            .map(|cell| {
                cell.trim_matches(|c| is_blank(c) || ['"', '\'', '\u{feff}', '\u{200b}'].contains(&c))
            })
            .collect();
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if width == 0 || cells.first().is_some_and(|cell| cell.starts_with('#')) {
            continue;
        }
        if !cells.iter().any(|cell| instance_type(cell).is_ok()) {
            if let Some(places) = places(&cells, columns) {
                (header, has_begun) = (Some((places, cells.len())), true);
                continue;
            } else if !has_begun && titles < MAX_TITLE_LINES && !has_price(&cells) {
                titles += 1;
                continue;
            }
        }
        has_begun = true;
        let (places, header_width) = header.unwrap_or((std::array::from_fn(Some), usize::MAX));
        let outcome = if width > header_width {
            Err("it has more values than the header; write decimals with a point".to_owned())
        } else {
            row(places.map(|place| place.and_then(|place| cells.get(place)).copied().unwrap_or_default()))
        };
        outcome.map_err(|why| {
            let expected =
                columns.iter().filter(|c| c.is_required).map(|c| c.name).collect::<Vec<_>>().join(", ");
            format!("line {}: {why} (the columns are: {expected})", line_of(&record, &text))
        })?;
    }
    Ok(())
}

/// A line with a price on it is a mistyped row, and no title.
fn has_price(cells: &[&str]) -> bool {
    cells.iter().skip(1).any(|cell| cell.contains(['.', ',']) && matches!(price(cell), Ok(Some(_))))
}

/// A record's position is that of the empty lines before it.
fn line_of(record: &csv::StringRecord, text: &str) -> u64 {
    let skipped = |byte: u64| text.bytes().skip(byte as usize).take_while(|b| *b == b'\n').count() as u64;
    record.position().map_or(0, |position| position.line() + skipped(position.byte()))
}

/// Where each column is, if these cells are a header.
fn places<const N: usize>(cells: &[&str], columns: &[Column; N]) -> Option<[Option<usize>; N]> {
    let heading = |cell: &str| {
        cell.split('(').next().unwrap_or(cell).to_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "")
    };
    let places = columns.each_ref().map(|column| {
        column.headings.iter().find_map(|known| cells.iter().position(|cell| heading(cell) == *known))
    });
    columns.iter().zip(places).all(|(column, place)| place.is_some() || !column.is_required).then_some(places)
}

/// A comma may also be a decimal mark, so any other separator that most lines have wins.
fn delimiter(text: &str) -> u8 {
    let lines_with = |separator: u8| {
        text.lines().take(200).filter(|line| line.trim().as_bytes().contains(&separator)).count()
    };
    [b',', b'|', b'\t', b';'].into_iter().max_by_key(|separator| lines_with(*separator)).unwrap_or(b',')
}

pub fn instance_type(cell: &str) -> Result<InstanceType, String> {
    let name = cell.to_ascii_lowercase();
    let is_part =
        |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    match name.split_once('.') {
        Some((family, size))
            if is_part(family)
                && is_part(size)
                && family.starts_with(char::is_alphabetic)
                && family.contains(char::is_numeric) =>
        {
            Ok(name.as_str().into())
        }
        _ => Err(format!("{:?} is not an instance type, such as m5.large", clipped(cell, 40))),
    }
}

pub fn zone(cell: &str) -> Result<Zone, String> {
    if cell.contains('-') && cell.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
        Ok(cell.to_ascii_lowercase().as_str().into())
    } else {
        Err(format!("{:?} is not a zone, such as us-east-1a", clipped(cell, 40)))
    }
}

/// `None` for a cell that says the price is unknown.
pub fn price(cell: &str) -> Result<Option<Price>, String> {
    let number =
        cell.trim_start_matches("USD").trim_end_matches("USD").trim_matches(|c| c == '$' || is_blank(c));
    // No instance costs thousands an hour, so a comma can only be a decimal mark.
    let number = number.replacen(',', ".", 1);
    if matches!(&*number.to_lowercase(), "" | "-" | "n/a" | "na" | "null") || number.parse() == Ok(0.0) {
        return Ok(None);
    }
    Price::parse(&number)
        .map(Some)
        .ok_or_else(|| format!("{:?} is not a price for one hour, such as 0.096", clipped(cell, 40)))
}
