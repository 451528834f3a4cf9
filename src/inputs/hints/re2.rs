//! Reads a pattern as Go's `regexp` does, and writes the Rust pattern that means the same.
//!
//! The two dialects differ both ways, and one pattern that Go rejects makes the autoscaler drop
//! the whole document. What only recent Go versions accept is refused too.

use std::fmt::Write;

const MAX_REPEAT: u64 = 1000;
const POSIX_CLASSES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const UNICODE_CLASSES: &str = "Any Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk \
    Sm So Z Zl Zp Zs Arabic Common Cyrillic Devanagari Greek Han Hangul Hebrew Hiragana Katakana Latin Thai";

type Refusal = &'static str;

/// The characters that Go's `regexp.QuoteMeta` escapes.
pub fn is_special(c: char) -> bool {
    matches!(c, '\\' | '.' | '+' | '*' | '?' | '(' | ')' | '|' | '[' | ']' | '{' | '}' | '^' | '$')
}

pub fn to_rust(pattern: &str) -> Result<String, Refusal> {
    let mut reader = Reader { rest: pattern, out: String::new() };
    reader.sequence()?;
    if reader.rest.is_empty() { Ok(reader.out) } else { Err(r"a ')' has no '('; write \) for the character") }
}

struct Reader<'a> {
    rest: &'a str,
    out: String,
}

impl Reader<'_> {
    /// Reads up to a `)` or the end. Gives the largest product of nested repeat counts.
    fn sequence(&mut self) -> Result<u64, Refusal> {
        let mut largest = 1;
        // The repeat product of the item just read, if a repeat may follow it.
        let mut item: Option<u64> = None;
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            item = match self.repeat()? {
                Some(count) => {
                    let repeated =
                        item.ok_or("a repeat follows nothing, or another repeat; for any text write .*")?;
                    largest = largest.max(repeated * count);
                    if largest > MAX_REPEAT {
                        return Err("it repeats over 1000 times; use + or *");
                    }
                    None
                }
                None => self.item()?,
            };
            largest = largest.max(item.unwrap_or(1));
        }
        Ok(largest)
    }

    fn repeat(&mut self) -> Result<Option<u64>, Refusal> {
        let (length, count) = if self.rest.starts_with(['*', '+', '?']) {
            (1, 1)
        } else if let Some((length, min, max)) = counted_repeat(self.rest) {
            if min > max {
                return Err("a repeat's minimum is above its maximum");
            }
            (length, max.clamp(1, MAX_REPEAT + 1))
        } else {
            return Ok(None);
        };
        self.copy(length);
        if self.rest.starts_with('?') {
            self.copy(1);
        }
        Ok(Some(count))
    }

    fn item(&mut self) -> Result<Option<u64>, Refusal> {
        if self.eat("(") {
            return self.group();
        } else if self.rest.starts_with('|') {
            self.copy(1);
            return Ok(None);
        } else if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|c| self.literal(c));
            return Ok((!quoted.is_empty()).then_some(1));
        } else if self.eat("[") {
            self.class()?;
        } else if self.rest.starts_with(['^', '$', '.']) {
            self.copy(1);
        } else if self.rest.starts_with(r"\A") || self.rest.starts_with(r"\z") {
            self.copy(2);
        } else if self.eat(r"\b") {
            self.out.push_str(r"(?-u:\b)");
        } else if self.eat(r"\B") {
            self.out.push_str(r"(?-u:\B)");
        } else if !self.class_escape()? {
            let c = self.character()?;
            self.literal(c);
        }
        Ok(Some(1))
    }

    fn group(&mut self) -> Result<Option<u64>, Refusal> {
        if self.eat("?P<") {
            let is_word =
                |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let named = self.rest.split_once('>').filter(|(name, _)| is_word(name));
            self.rest = named.ok_or("a group's name may only have letters, digits and _")?.1;
            self.out.push_str("(?:");
        } else if self.eat("?") {
            let length = self.rest.find(|c| !"imsU-".contains(c)).unwrap_or(self.rest.len());
            self.out.push_str("(?");
            self.copy(length);
            if length > 0 && self.rest.starts_with(')') {
                self.copy(1);
                return Ok(None);
            } else if !self.rest.starts_with(':') {
                return Err("Go has no look-around, and only the flags i, m, s and U");
            }
            self.copy(1);
        } else {
            self.out.push_str("(?:");
        }
        let product = self.sequence()?;
        if !self.rest.starts_with(')') {
            return Err(r"a '(' is not closed; write \( for the character");
        }
        self.copy(1);
        Ok(Some(product))
    }

    fn class(&mut self) -> Result<(), Refusal> {
        self.out.push('[');
        if self.rest.starts_with('^') {
            self.copy(1);
        }
        // A leading ']' is an ordinary character.
        loop {
            if self.rest.is_empty() {
                return Err(r"a '[' is not closed; write \[ for the character");
            }
            if !self.posix_class()? && !self.class_escape()? {
                self.range()?;
            }
            if self.rest.starts_with(']') {
                self.copy(1);
                return Ok(());
            }
        }
    }

    fn range(&mut self) -> Result<(), Refusal> {
        let low = self.character()?;
        self.literal(low);
        if !self.rest.starts_with("-]") && self.rest.starts_with('-') {
            self.copy(1);
            let high = self.character()?;
            if high < low {
                return Err("a range runs backwards; put '-' last for the character");
            }
            self.literal(high);
        }
        Ok(())
    }

    fn posix_class(&mut self) -> Result<bool, Refusal> {
        let Some((name, _)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        if !POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
            return Err("it names an unknown [:class:]");
        }
        self.copy(name.len() + 4);
        Ok(true)
    }

    /// `\d`, `\s` and `\w`, which are ASCII only in Go, and `\p`.
    fn class_escape(&mut self) -> Result<bool, Refusal> {
        for (go, rust) in [
            (r"\d", "[0-9]"),
            (r"\D", "[^0-9]"),
            (r"\s", r"[\t\n\f\r ]"),
            (r"\S", r"[^\t\n\f\r ]"),
            (r"\w", "[0-9A-Za-z_]"),
            (r"\W", "[^0-9A-Za-z_]"),
        ] {
            if self.eat(go) {
                self.out.push_str(rust);
                return Ok(true);
            }
        }
        let negated = self.eat(r"\P");
        if !negated && !self.eat(r"\p") {
            return Ok(false);
        }
        let split = match self.rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}'),
            None => self.rest.split_at_checked(1),
        };
        let (name, rest) = split.unwrap_or_default();
        let (negated, name) = name.strip_prefix('^').map_or((negated, name), |name| (!negated, name));
        if !UNICODE_CLASSES.split(' ').any(|known| known == name) {
            return Err(r"not every Go version knows that \p class; use a general category, such as \pL");
        }
        self.rest = rest;
        let _ = write!(self.out, r"\{}{{{name}}}", if negated { 'P' } else { 'p' });
        Ok(true)
    }

    fn character(&mut self) -> Result<char, Refusal> {
        const UNKNOWN: Refusal = r"it has an escape that Go does not know; write \\ for a backslash";
        let first = self.next().ok_or("it ends too early")?;
        if first != '\\' {
            return Ok(first);
        }
        let octal_digits = self.rest.bytes().take(3).take_while(|b| (b'0'..=b'7').contains(b)).count();
        let (digits, radix) = if octal_digits > 1 || self.rest.starts_with('0') {
            (self.rest.split_at_checked(octal_digits), 8)
        } else if self.eat("x{") {
            (self.rest.split_once('}'), 16)
        } else if self.eat("x") {
            (self.rest.split_at_checked(2), 16)
        } else {
            return match self.next().ok_or(UNKNOWN)? {
                'a' => Ok('\x07'),
                'f' => Ok('\x0c'),
                'n' => Ok('\n'),
                'r' => Ok('\r'),
                't' => Ok('\t'),
                'v' => Ok('\x0b'),
                c if c.is_ascii() && !c.is_ascii_alphanumeric() => Ok(c),
                _ => Err(UNKNOWN),
            };
        };
        let (digits, rest) = digits.filter(|(digits, _)| !digits.starts_with('+')).ok_or(UNKNOWN)?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).ok_or(UNKNOWN)
    }

    fn literal(&mut self, c: char) {
        if regex_syntax::is_meta_character(c) {
            self.out.push('\\');
        }
        // Rust would read `[[:alpha:]]` and friends where Go saw plain characters.
        if c == ':' { self.out.push_str(r"\x3a") } else { self.out.push(c) }
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn copy(&mut self, length: usize) {
        let (text, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.out.push_str(text);
        self.rest = rest;
    }
}

/// The length, minimum and maximum of a leading `{n}`, `{n,}` or `{n,m}`. Any other brace is text.
fn counted_repeat(text: &str) -> Option<(usize, u64, u64)> {
    let number = |digits: &str| {
        let is_plain = digits == "0" || digits.starts_with(|c| ('1'..='9').contains(&c));
        (is_plain && digits.bytes().all(|b| b.is_ascii_digit())).then(|| digits.parse().unwrap_or(u64::MAX))
    };
    let (inside, _) = text.strip_prefix('{')?.split_once('}')?;
    let (min, max) = inside.split_once(',').unwrap_or((inside, ""));
    let min = number(min)?;
    Some((inside.len() + 2, min, if max.is_empty() { min } else { number(max)? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_go_rejects_is_refused() {
        let patterns = r"a** a++ a{2}{3} a{1001} (a{100}){11} (?x) (?u) (?-u) (?R) \u0041 \p{Alphabetic}
            \p{sc=Latin} (?P<a.b>x) [[:foo:]] (?=a) (?<!a) (?<n>a) \1 \Z *a a|* ( ) [a [z-a] a{3,2} \ [a-\d]";
        for pattern in patterns.split_whitespace() {
            assert!(to_rust(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_means_what_it_means_in_go() {
        for (pattern, matches, misses) in [
            (r"\Qa.b\E", "a.b", "axb"),
            ("a{", "a{", "a"),
            ("{a}", "{a}", "a"),
            ("a{,3}", "a{,3}", "aa"),
            ("a{1, 2}", "a{1, 2}", "aa"),
            ("a{01}", "a{01}", "a"),
            (r"\101", "A", "a"),
            (r"^[\w-.]+$", "a-b.c", "é"),
            ("[[]", "[", "a"),
            ("[]a]", "]", "b"),
            (r"\p{^L}", "1", "a"),
            (r"\<a\>", "<a>", "a"),
            (r"\b{start}", "a{start}", "a"),
            ("[a&&b]", "&", "c"),
            (r"\d", "1", "٣"),
            ("(?P<n>a)(?P<n>b)", "ab", "a"),
            ("(?i)GPU-[[:digit:]]{2,}", "gpu-10", "gpu-1"),
            ("^(a{10}){2}?$", "aaaaaaaaaaaaaaaaaaaa", "aaaaaaaaaa"),
        ] {
            let regex = regex::Regex::new(&to_rust(pattern).unwrap()).unwrap();
            assert_eq!((regex.is_match(matches), regex.is_match(misses)), (true, false), "{pattern}");
        }
    }
}
