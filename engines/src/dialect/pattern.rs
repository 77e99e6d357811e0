//! LIKE patterns and regular expressions.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Like;

use super::expression::Scope;
use super::{Generator, Operand, Sql, inexpressible};
use crate::Declined;

impl Generator<'_> {
    pub(super) fn like(&mut self, like: &Like, scope: &Scope) -> Sql {
        if like.case_insensitive || like.escape_char.is_some_and(|escape| escape != '\\') {
            return inexpressible("this use of LIKE");
        }
        let (value, mut pattern) = (self.operand(&like.expr, scope)?, self.operand(&like.pattern, scope)?);
        let name = match pattern.text().map(plain_escapes).transpose()? {
            Some(known) => {
                let name = if known.contains('\\') { "like_escaped" } else { "like" };
                pattern = self.dialect.constant(known.into())?;
                name
            }
            None => "like_computed",
        };
        self.dialect.call(name, &[value, pattern], &DataType::Boolean)
    }

    /// The arguments of a function, with any pattern among them in the engines' common syntax.
    pub(super) fn translate_arguments(
        &self,
        name: &str,
        mut arguments: Vec<Operand>,
    ) -> Result<Vec<Operand>, Declined> {
        if let ("pg_regex_match", [_, pattern, ignore_case]) = (name, &mut arguments[..]) {
            let ignore_case = ignore_case.constant == Some(true.into());
            let Some(common) = pattern.text().and_then(|known| common_regex(known, ignore_case)) else {
                return inexpressible("this regular expression");
            };
            *pattern = self.dialect.constant(common.into())?;
        }
        Ok(arguments)
    }
}

/// Trino and Spark allow an escape only before a wildcard or an escape.
fn plain_escapes(pattern: &str) -> Sql {
    let (mut plain, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()) {
            None => plain.push(character),
            Some(Some(special @ ('%' | '_' | '\\'))) => plain.extend(['\\', special]),
            Some(Some(ordinary)) => plain.push(ordinary),
            Some(None) => return inexpressible("a LIKE pattern that ends in an escape"),
        }
    }
    Ok(plain)
}

/// A pattern that RE2, Joni and Java all match as PostgreSQL matches this one. None for one that uses more than literals,
/// `.`, anchors, groups, alternatives, repeats, `\d` and brackets of ASCII.
fn common_regex(pattern: &str, ignore_case: bool) -> Option<String> {
    let literal = |character: char| match character {
        letter if letter.is_ascii_alphabetic() && ignore_case => {
            Some(format!("[{}{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase()))
        }
        plain if plain.is_ascii_alphanumeric() => Some(plain.to_string()),
        other if other.is_ascii() => Some(format!(r"\x{:02x}", u32::from(other))),
        other => (!ignore_case).then(|| other.to_string()),
    };
    let (mut regex, mut rest, mut depth, mut can_repeat) = (String::new(), pattern, 0u32, false);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let piece = match character {
            '*' | '+' | '?' => can_repeat.then(|| character.to_string())?,
            '{' => {
                let (counts, after) = rest.split_once('}').filter(|_| can_repeat)?;
                let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
                let count = |text: &str| text.parse::<u8>().ok().filter(|_| !text.starts_with('+'));
                rest = after;
                (count(least)? <= if most.is_empty() { u8::MAX } else { count(most)? })
                    .then(|| format!("{{{counts}}}"))?
            }
            '(' => {
                (depth, rest) = (depth + 1, rest.strip_prefix("?:").unwrap_or(rest));
                "(?:".into()
            }
            ')' => {
                depth = depth.checked_sub(1)?;
                ")".into()
            }
            '|' => "|".into(),
            '^' => r"\A".into(),
            '$' => r"\z".into(),
            '.' => r"[\s\S]".into(),
            '[' => {
                let (members, after) = rest.split_once(']')?;
                rest = after;
                bracket(members, ignore_case)?
            }
            '\\' => {
                let escaped = rest.chars().next().filter(|next| next.is_ascii_punctuation() || *next == 'd')?;
                rest = &rest[1..];
                if escaped == 'd' { "[0-9]".into() } else { literal(escaped)? }
            }
            other => literal(other)?,
        };
        can_repeat = !matches!(character, '*' | '+' | '?' | '{' | '(' | '|' | '^' | '$');
        regex += &piece;
    }
    (depth == 0).then_some(regex)
}

fn bracket(members: &str, ignore_case: bool) -> Option<String> {
    let (not, members) = members.strip_prefix('^').map_or(("", members), |members| ("^", members));
    if members.is_empty() || !members.is_ascii() || members.contains(['[', '\\']) {
        return None;
    }
    let (mut rest, mut bytes) = (members.as_bytes(), Vec::new());
    loop {
        rest = match rest {
            [first, b'-', last, after @ ..] if first <= last && !matches!(after, [b'-', _, ..]) => {
                bytes.extend(*first..=*last);
                after
            }
            [_, b'-', _, ..] => return None,
            [single, after @ ..] => {
                bytes.push(*single);
                after
            }
            [] => break,
        };
    }
    let is_member = |byte: &u8| bytes.iter().any(|own| own == byte || (ignore_case && own.eq_ignore_ascii_case(byte)));
    Some(format!("[{not}{}]", (0..128).filter(is_member).map(|byte| format!(r"\x{byte:02x}")).collect::<String>()))
}
