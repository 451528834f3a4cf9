//! A YAML tree that keeps line numbers and repeated keys, both of which serde loses.

use crate::model::text::is_blank;
use saphyr_parser::{Event, Parser, ScalarStyle};
use std::collections::HashMap;

const MAX_DEPTH: usize = 32;
/// Bounds what aliases can expand to, in bytes.
const MAX_WEIGHT: usize = 8 << 20;
const NODE_WEIGHT: usize = 64;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Empty,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// Something wrong at a line.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.value, Value::Empty)
    }

    /// The items of a list. One value stands for a list of one.
    pub fn items(&self) -> impl Iterator<Item = &Node> {
        let items = if let Value::List(items) = &self.value { items } else { std::slice::from_ref(self) };
        items.iter().filter(|item| !item.is_empty())
    }

    /// The entries of a map, or a fault that shows what was `expected`.
    pub fn entries(&self, expected: &str) -> Result<&[(Node, Node)], Fault> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Empty => Ok(&[]),
            _ => Err(self.fault(format!("expected {expected}"))),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries("").ok()?.iter().find(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { line: self.line, message: message.into() }
    }

    /// The same tree as YAML on one line.
    pub fn to_flow(&self) -> String {
        match &self.value {
            Value::Empty => "null".to_owned(),
            Value::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
            Value::List(items) => {
                format!("[{}]", items.iter().map(Self::to_flow).collect::<Vec<_>>().join(", "))
            }
            Value::Map(entries) => {
                let entry = |(key, value): &(Node, Node)| format!("{}: {}", key.to_flow(), value.to_flow());
                format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// Every document in `text`, whose first line is numbered `first_line`.
pub fn parse(text: &str, first_line: usize) -> Result<Vec<Node>, Fault> {
    // A byte-order mark and no-break spaces come with text from editors and web pages.
    let text = text.replace('\u{feff}', "").replace('\u{a0}', " ");
    let text: String = text.split_inclusive('\n').map(with_spaces_restored).collect();
    let mut builder =
        Builder { parser: Parser::new_from_str(&text), anchors: HashMap::new(), weight: 0, first_line };
    let mut documents = Vec::new();
    while let Some(document) = builder.node(0)? {
        documents.push(document);
    }
    Ok(documents)
}

/// Where YAML needs a space, a byte that could not be decoded was a no-break space: see `is_blank`.
fn with_spaces_restored(line: &str) -> String {
    let rest = line.trim_start_matches(|c| is_blank(c) || c == '-');
    let indentation = line.strip_suffix(rest).unwrap_or_default();
    indentation.replace(char::REPLACEMENT_CHARACTER, " ") + &rest.replace(":\u{fffd}", ": ")
}

struct Builder<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, (Node, usize)>,
    weight: usize,
    first_line: usize,
}

impl<'a> Builder<'a> {
    fn event(&mut self) -> Result<(Event<'a>, usize), Fault> {
        loop {
            let line = |line: usize| line.saturating_sub(1) + self.first_line;
            match self.parser.next_event() {
                None => return Ok((Event::StreamEnd, 0)),
                Some(Ok((Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _))) => {}
                // A block's text begins on the line after its `|`.
                Some(Ok((
                    event @ Event::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded, ..),
                    span,
                ))) => {
                    return Ok((event, line(span.start.line() + 1)));
                }
                Some(Ok((event, span))) => return Ok((event, line(span.start.line()))),
                Some(Err(error)) => {
                    let message = format!(
                        "not valid YAML ({}); indent with spaces, and put each pattern in single quotes",
                        error.info()
                    );
                    return Err(Fault { line: line(error.marker().line()), message });
                }
            }
        }
    }

    /// The next node, or `None` at the end of the enclosing collection.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Fault> {
        let (event, line) = self.event()?;
        let weight_before = self.weight;
        self.grow(NODE_WEIGHT, line)?;
        if depth > MAX_DEPTH {
            return Err(Fault { line, message: format!("nested over {MAX_DEPTH} levels deep; flatten it") });
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                self.grow(text.len(), line)?;
                let is_null =
                    style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (if is_null { Value::Empty } else { Value::Text(text.into_owned()) }, anchor)
            }
            Event::SequenceStart(anchor, _) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Value::List(items.collect::<Result<_, _>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => {
                let mut entries = Vec::new();
                while let Some(key) = self.node(depth + 1)? {
                    entries.extend(self.node(depth + 1)?.map(|value| (key, value)));
                }
                (Value::Map(entries), anchor)
            }
            Event::Alias(anchor) => {
                let unknown =
                    || Fault { line, message: "an alias refers to itself; write the value out".to_owned() };
                let (node, weight) = self.anchors.get(&anchor).cloned().ok_or_else(unknown)?;
                self.grow(weight, line)?;
                (node.value, 0)
            }
            _ => return Ok(None),
        };
        let node = Node { line, value };
        if anchor != 0 {
            // The copy counts too, or anchors within anchors would multiply the memory.
            let weight = self.weight - weight_before;
            self.grow(weight, line)?;
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        Ok(Some(node))
    }

    fn grow(&mut self, weight: usize, line: usize) -> Result<(), Fault> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            return Err(Fault {
                line,
                message: "it expands to over 8 MiB; use fewer entries or aliases".to_owned(),
            });
        }
        Ok(())
    }
}
