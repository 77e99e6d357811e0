//! LIKE, SIMILAR TO and the functions of regular expressions.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::regex::regexp_replace;
use datafusion::logical_expr::{Expr, lit};
use tidegate_lake::scan::to_datafusion;
use tidegate_model::ErrorKind;

use super::constant_text;
use crate::bind::names::SEPARATOR;
use crate::bind::{Scope, fail, unsupported};
use crate::evaluate_constant;
use crate::functions::regex;

impl Scope<'_> {
    pub(super) fn pattern(self, name: &str, arguments: &[Expr], _: &[DataType]) -> Result<Option<Expr>> {
        Ok(Some(match (name.trim_start_matches(SEPARATOR), arguments) {
            ("like", [value, pattern, escape]) => self.text(value)?.like(self.like_pattern(pattern, escape)?),
            ("ilike", [value, pattern, escape]) => {
                let pattern = self.call("lower", &[self.like_pattern(pattern, escape)?])?;
                self.call("lower", std::slice::from_ref(value))?.like(pattern)
            }
            ("similar", [value, pattern, escape]) => {
                let pattern = constant_text(pattern, "a pattern for SIMILAR TO", "")?;
                regex::matches(self.text(value)?, lit(similar_as_regex(&pattern, escape_character(escape)?)?), false)
            }
            ("regexp_like", [value, pattern, flags @ ..]) if flags.len() < 2 => {
                regex::matches(self.text(value)?, self.text(pattern)?, known_flags(flags, "ic")?.ends_with('i'))
            }
            ("regexp_replace", [value, pattern, replacement, flags @ ..]) if flags.len() < 2 => {
                let flags = known_flags(flags, "icg")?;
                let pattern = constant_text(pattern, "a pattern for regexp_replace", "")?;
                let pattern = regex::translate_for_extent(&pattern, flags.replace('g', "").ends_with('i'))
                    .map_err(to_datafusion)?;
                let replacement = constant_text(replacement, "a replacement for regexp_replace", "")?;
                let operands = [self.text(value)?, lit(pattern), lit(rust_replacement(&replacement))];
                regexp_replace().call(operands.into_iter().chain(flags.contains('g').then(|| lit("g"))).collect())
            }
            ("regexp_like" | "regexp_replace", _) => return unsupported(format_args!("{name} with these arguments")),
            _ => return Ok(None),
        }))
    }

    /// With a backslash for its escape character.
    fn like_pattern(self, pattern: &Expr, escape: &Expr) -> Result<Expr> {
        let (pattern, escape) = (self.text(pattern)?, escape_character(escape)?);
        if escape == Some('\\') && evaluate_constant(&pattern).is_none_or(|constant| constant.is_null()) {
            return Ok(pattern);
        }
        let mut respelled = String::new();
        for (c, is_escaped) in unescaped(&constant_text(&pattern, "ESCAPE with a pattern", "")?, escape)? {
            respelled.extend((c == '\\' || (is_escaped && matches!(c, '%' | '_'))).then_some('\\'));
            respelled.push(c);
        }
        Ok(lit(respelled))
    }
}

fn escape_character(escape: &Expr) -> Result<Option<char>> {
    match constant_text(escape, "an ESCAPE", "")?.chars().collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [escape] => Ok(Some(escape)),
        _ => fail(ErrorKind::InvalidEscape, "the escape string must be empty or one character"),
    }
}

/// Each character, and whether the escape character came before it.
fn unescaped(pattern: &str, escape: Option<char>) -> Result<Vec<(char, bool)>> {
    let (mut chars, mut all) = (pattern.chars(), Vec::new());
    while let Some(c) = chars.next() {
        all.push(match Some(c) == escape {
            false => (c, false),
            true if let Some(escaped) = chars.next() => (escaped, true),
            true => return fail(ErrorKind::InvalidEscape, "a pattern must not end with its escape character"),
        });
    }
    Ok(all)
}

fn similar_as_regex(pattern: &str, escape: Option<char>) -> Result<String> {
    let (mut regex, mut in_brackets) = (String::new(), false);
    for (c, is_escaped) in unescaped(pattern, escape)? {
        match c {
            _ if is_escaped || c == '\\' => regex.extend(['\\', c]),
            _ if in_brackets || c == '[' => {
                in_brackets = c != ']' || regex.ends_with(':');
                regex.push(c);
            }
            '%' => regex += ".*",
            '_' => regex.push('.'),
            '.' | '^' | '$' => regex.extend(['\\', c]),
            _ => regex.push(c),
        }
    }
    Ok(format!("^(?:{regex})$"))
}

fn known_flags(flags: &[Expr], known: &str) -> Result<String> {
    let flags =
        flags.first().map_or(Ok(String::new()), |flags| constant_text(flags, "a regular expression's flag", ""))?;
    match flags.chars().find(|flag| !known.contains(*flag)) {
        Some(flag) => unsupported(format_args!("the regular expression flag {flag}")),
        None => Ok(flags),
    }
}

fn rust_replacement(replacement: &str) -> String {
    let (mut chars, mut rust) = (replacement.chars().peekable(), String::new());
    while let Some(c) = chars.next() {
        match (c, chars.next_if(|next| c == '\\' && matches!(next, '1'..='9' | '&' | '\\'))) {
            (_, Some('&')) => rust += "${0}",
            (_, Some(group @ '1'..='9')) => rust += &format!("${{{group}}}"),
            // DataFusion reads a backslash before a digit as a group. No group has this number, so it is empty.
            ('\\', _) => rust += "\\${999999}",
            ('$', _) => rust += "$$",
            _ => rust.push(c),
        }
    }
    rust
}
