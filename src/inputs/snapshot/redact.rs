//! Takes account ids out of a snapshot, and names out of AWS's messages, without changing the ranking that it gives.

use super::{Snapshot, SnapshotFile};
use crate::model::{CommitmentsReading, GroupName, TAG_PREFIX, TEMPLATE_PREFIX};
use regex_automata::meta::Regex;
use serde_json::Value;
use std::sync::Arc;

const HIDDEN: &str = "[hidden]";
const QUOTES: [char; 2] = ['\'', '"'];

impl SnapshotFile {
    /// Fit to be shared: without account ids, and without the names of anything that runs in the cluster.
    pub fn redacted(self) -> anyhow::Result<Self> {
        let mut file = self.anonymised();
        hide_names_in_messages(&mut file.inputs);
        let names = file.inputs.groups.iter().map(|group| group.name.clone()).collect();
        // Longer runs of digits are matched too, so that no part of one is taken for an id.
        let numbers = Regex::new(r"[0-9]{4}-[0-9]{4}-[0-9]{4,}|[0-9]{12,}")?;
        // Every key and every text goes through it, so that a field which is added later cannot slip past.
        let json = AccountIds { numbers, known: Vec::new(), names }.in_value("", serde_json::to_value(file)?);
        let mut file: Self = serde_json::from_value(json)?;
        Arc::make_mut(&mut file.inputs.node_traits).values_mut().for_each(|nodes| nodes.labels.sort());
        for node in file.cluster.iter_mut().flat_map(|cluster| cluster.nodes.values_mut()) {
            Arc::make_mut(&mut node.offer.labels).sort();
        }
        Ok(file)
    }
}

/// Each id becomes one stand-in everywhere, so that rules still match the same tags, and pods the same labels.
struct AccountIds {
    numbers: Regex,
    known: Vec<String>,
    /// These stay whole, since the published document is made of them; so does a number that is in one.
    names: Vec<GroupName>,
}

/// Whether the number between these two, in the text of `field`, is one that the ranking goes by.
fn is_an_amount(field: &str, before: &str, after: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default().trim_end_matches([' ', '"', '\'', '-']);
    match field {
        _ if line.contains('#') => false,
        "bonus" | "malus" | "priorities" | "tiers" | "original_priorities" => {
            after.trim_start_matches(['"', '\'']).starts_with(':')
                && (line.is_empty() || line.ends_with(['{', ',']))
        }
        "rules" => {
            ["bonus", "malus", "priority"].iter().any(|key| line.trim_end_matches([':', '"']).ends_with(key))
        }
        _ => {
            field.starts_with(TAG_PREFIX)
                || field.strip_prefix(TEMPLATE_PREFIX).is_some_and(|end| end.starts_with("resources/"))
        }
    }
}

impl AccountIds {
    fn in_value(&mut self, field: &str, value: Value) -> Value {
        match value {
            Value::String(text) => self.in_text(field, &text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.in_value(field, item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, value)| (self.in_text("", &key), self.in_value(&key, value)))
                .collect(),
            other => other,
        }
    }

    fn in_text(&mut self, field: &str, text: &str) -> String {
        let mut redacted = text.to_owned();
        for span in Vec::from_iter(self.numbers.find_iter(text).map(|found| found.range())) {
            let (before, number, after) = (&text[..span.start], &text[span.clone()], &text[span.end..]);
            let id = number.replace('-', "");
            if id.len() != 12
                || is_an_amount(field, before, after)
                || self.names.iter().any(|name| name.contains(number))
            {
                continue;
            }
            let place = self.known.iter().position(|known| *known == id).unwrap_or_else(|| {
                self.known.push(id.clone());
                self.known.len() - 1
            });
            let stand_in = if number == id {
                format!("{:012}", place + 1)
            } else {
                format!("0000-0000-{:04}", (place + 1) % 10_000)
            };
            redacted.replace_range(span, &stand_in);
        }
        redacted
    }
}

fn hide_names_in_messages(snapshot: &mut Snapshot) {
    let without_arns = |text: &mut String| *text = with_words_hidden(text, |_, word| word.contains("arn:"));
    snapshot.gaps.values_mut().for_each(without_arns);
    Arc::make_mut(&mut snapshot.groups)
        .iter_mut()
        .flat_map(|group| &mut group.unreadable)
        .for_each(without_arns);
    if let CommitmentsReading::Failed(why) = &mut Arc::make_mut(&mut snapshot.owned_commitments).reading {
        without_arns(why);
    }
    let (region, groups) = (&snapshot.region, &snapshot.groups);
    // The cause and the reach of a failure are read from these.
    let is_read = |bare: &str| {
        bare.strip_prefix(&**region).is_some_and(|zone| zone.len() <= 1)
            || groups.iter().any(|group| group.zones.iter().any(|zone| &**zone == bare))
            || bare.starts_with("subnet-")
            || groups.iter().any(|group| group.types.iter().any(|name| &**name == bare))
    };
    for failure in &mut Arc::make_mut(&mut snapshot.activities).failures {
        let mut is_in_quotes = false;
        failure.message = with_words_hidden(&failure.message, |previous, word| {
            let is_quoted = is_in_quotes || word.starts_with(QUOTES);
            is_in_quotes = is_quoted && !word.trim_end_matches(['.', ',', ':', ';', ')']).ends_with(QUOTES);
            (is_quoted || may_be_a_name(previous, word)) && !is_read(bare(word))
        });
    }
}

fn bare(word: &str) -> &str {
    word.trim_matches(|c: char| !c.is_alphanumeric())
}

/// AWS's own words are plain English, numbers, or codes such as `Client.InvalidKMSKey.InvalidState`.
fn may_be_a_name(previous: &str, word: &str) -> bool {
    const NAMED: [&str; 6] = ["role", "key", "pair", "profile", "name", "user"];
    const AFTER_THOSE: [&str; 16] = [
        "is", "was", "does", "has", "for", "and", "or", "to", "in", "with", "that", "must", "cannot", "name",
        "pair", "provided",
    ];
    let (lower, core) = (bare(word).to_ascii_lowercase(), word.trim_end_matches(['.', ',', ':', ';']));
    let is_enclosed = core.ends_with(QUOTES) || (core.starts_with(['(', '[']) && core.ends_with([')', ']']));
    let is_code = bare(word).starts_with(char::is_uppercase)
        && lower.chars().all(|c| c.is_ascii_alphabetic() || c == '.');
    let is_plain = lower.chars().all(|c| c.is_ascii_alphabetic())
        || lower.parse::<f64>().is_ok()
        || ["on-demand", "instance(s", "ec2"].contains(&&*lower);
    let follows_its_kind = NAMED.contains(&&*previous.trim_end_matches(':').to_ascii_lowercase())
        && !AFTER_THOSE.contains(&&*lower);
    is_enclosed || follows_its_kind || !(is_plain || is_code)
}

fn with_words_hidden(text: &str, mut is_hidden: impl FnMut(&str, &str) -> bool) -> String {
    let previous = [""].into_iter().chain(text.split(' '));
    Vec::from_iter(
        previous
            .zip(text.split(' '))
            .map(|(previous, word)| if is_hidden(previous, word) { HIDDEN } else { word }),
    )
    .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        inputs::hints::{Hints, Key},
        ranking::decision::Decision,
    };

    #[test]
    fn no_account_id_or_name_of_a_role_or_key_is_left_and_the_ranking_is_the_same() {
        let mut file = SnapshotFile::demo().unwrap();
        let texts = [
            (Key::Commitments, "- {hourly: 1, discount: 20%} # bought in 111122223333"),
            (
                Key::Rules,
                "- {match: {tags: {owner: aws111122223333}}, bonus: 100000000000}\n- {match: {tags: {a: 444455556666}}, malus: 1}",
            ),
            (Key::Malus, "100000000000: [r5] # 111122223333: not this"),
        ];
        file.inputs.hints = Hints::from_texts(&texts.map(|(key, text)| (key, text.to_owned())).into()).into();
        let tags = [
            ("owner", "aws111122223333"),
            ("billing", "1111-2222-3333"),
            ("k8s.io/cluster-autoscaler/node-template/label/111122223333.example.com/x", "y"),
        ];
        let group = &mut Arc::make_mut(&mut file.inputs.groups)[0];
        group.tags = tags.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let failures = &mut Arc::make_mut(&mut file.inputs.activities).failures;
        let messages = [
            "User: arn:aws:sts::111122223333:assumed-role/secret-role/x is not authorized",
            "The key pair 'secretkey' does not exist. Launching EC2 instance failed.",
            "Value (secretprofile) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name secrets",
            "The key pair 'us-east-1-secret' does not exist, nor does 'my secret key'. Role: secretAdmin",
            "Client.InvalidKMSKey.InvalidState: The KMS key alias/secret-disks is in an incorrect state",
        ];
        let first = failures[0].clone();
        failures.extend(
            messages.map(|message| crate::model::Failure { message: message.to_owned(), ..first.clone() }),
        );

        let redacted = file.clone().redacted().unwrap();
        let text = serde_json::to_string(&redacted).unwrap();
        for secret in ["111122223333", "1111-2222-3333", "444455556666", "secret"] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
        assert!(text.contains("The key pair [hidden] does not exist. Launching EC2 instance failed."));
        let [before, after] =
            [file, redacted].map(|file| Decision::new(file.inputs, file.settings).document.unwrap().text);
        assert_eq!(before, after);
    }
}
