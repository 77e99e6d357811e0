//! PostgreSQL's regular expressions, run by Arrow's kernels in the syntax of Rust's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar, StringArray};
use arrow::compute::kernels::regexp;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::logical_expr::{Expr, lit};
use tidegate_model::{Error, ErrorKind, Result};

use super::batch::{Batch, arrow_cast};
use super::call;

pub(crate) fn matches(text: Expr, pattern: Expr, ignore_case: bool) -> Expr {
    call("pg_regex_match", vec![text, pattern, lit(ignore_case)], DataType::Boolean, |batch| {
        let ignore_case = batch.arguments[2].array.as_boolean_opt().is_some_and(|flags| flags.value(0));
        let (texts, patterns) = operands(batch, |pattern| translate(pattern, ignore_case))?;
        let found = match patterns.iter().next() {
            Some(Some(only)) if patterns.len() == 1 => regexp::regexp_is_match_scalar(&texts, only, None),
            _ if patterns.null_count() == patterns.len() => Ok(BooleanArray::new_null(texts.len())),
            _ => regexp::regexp_is_match(&texts, &patterns, None::<&StringArray>),
        };
        Ok(Arc::new(found.map_err(invalid)?))
    })
}

/// The first group of the first match, or all of that match if there are no groups.
pub(crate) fn substring(text: Expr, pattern: Expr) -> Expr {
    call("pg_regex_substring", vec![text, pattern], DataType::Utf8, |batch| {
        let (texts, patterns) = operands(batch, |pattern| translate_for_extent(pattern, false).map(with_one_group))?;
        let groups = match patterns.len() {
            1 => regexp::regexp_match(&texts, &Scalar::new(&patterns), None),
            _ => regexp::regexp_match(&texts, &patterns, None),
        };
        let first = |groups: Option<ArrayRef>| Some(groups?.as_string::<i32>().iter().next()??.to_owned());
        Ok(Arc::new(groups.map_err(invalid)?.as_list::<i32>().iter().map(first).collect::<StringArray>()))
    })
}

/// Arrow leaves out a group that took no part in the match, and the next would pass for it.
fn with_one_group(translated: String) -> String {
    let (mut pieces, mut has_group) = (translated.split('('), false);
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let captures = !piece.starts_with('?');
        out += if captures && has_group { "(?:" } else { "(" };
        out += piece;
        has_group |= captures;
    }
    out
}

/// A text for each row, and a pattern for each row or one for all.
fn operands(batch: &Batch, translate: impl Fn(&str) -> Result<String>) -> Result<(StringArray, StringArray)> {
    let (texts, patterns) = (arrow_cast(&batch.expanded(0)?, &DataType::Utf8)?, batch.cast(1, &DataType::Utf8)?);
    let patterns = patterns.as_string::<i32>().iter().map(|pattern| pattern.map(&translate).transpose());
    Ok((texts.as_string().clone(), patterns.collect::<Result<_>>()?))
}

fn invalid(error: ArrowError) -> Error {
    let message = error.to_string();
    let cause = message.rsplit("error: ").next().unwrap_or_default().split('\n').next().unwrap_or_default();
    ErrorKind::InvalidRegex.error(format!("invalid regular expression: {cause}"))
}

/// For when it matters where a match ends. PostgreSQL takes the longest alternative, and Rust the first.
pub(crate) fn translate_for_extent(pattern: &str, ignore_case: bool) -> Result<String> {
    let lowered = pattern.to_lowercase();
    for group in lowered.split(['(', ')']) {
        let alternatives: Vec<&str> = group.trim_start_matches("?:").split('|').collect();
        let hides_longer = |(index, first): (usize, &&str)| {
            !first.is_empty()
                && alternatives[index + 1..].iter().any(|later| later.starts_with(*first) && later != first)
        };
        if alternatives.iter().enumerate().any(hides_longer) {
            let error = Error::unsupported("a regular expression in which an alternative is the start of a later one");
            return Err(error.with_hint("Put the longer alternative first."));
        }
    }
    translate(pattern, ignore_case)
}

pub(crate) fn translate(pattern: &str, ignore_case: bool) -> Result<String> {
    let (mut out, mut rest) = (String::from(if ignore_case { "(?si)" } else { "(?s)" }), pattern);
    // Where the open bracket expression's first member is, in `out`.
    let mut bracket: Option<usize> = None;
    while let Some(c) = rest.chars().next() {
        let is_first = rest.len() == pattern.len();
        rest = &rest[c.len_utf8()..];
        match (c, bracket) {
            ('\\', _) => {
                let trailing = || ErrorKind::InvalidRegex.error("invalid regular expression: it ends in a backslash");
                let escaped = rest.chars().next().ok_or_else(trailing)?;
                rest = &rest[escaped.len_utf8()..];
                out += &escape(escaped)?;
            }
            ('[', None) => {
                let is_negated = rest.starts_with('^');
                rest = &rest[usize::from(is_negated)..];
                out += if is_negated { "[^" } else { "[" };
                bracket = Some(out.len());
            }
            ('[', Some(_))
                if let Some((name, after)) = rest.strip_prefix(':').and_then(|rest| rest.split_once(":]")) =>
            {
                out += class(name)?;
                rest = after;
            }
            ('[', Some(_)) if rest.starts_with(['.', '=']) => return Err(Error::unsupported("a collating element")),
            (']', Some(start)) if out.len() > start => {
                out.push(c);
                bracket = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', c]),
            ('(', Some(_)) => out += "\\x28",
            ('-', Some(_)) if rest.starts_with('-') || out.ends_with('-') => out += "\\x2D",
            ('{', None) if !rest.starts_with(|next: char| next.is_ascii_digit()) => out += "\\{",
            ('(', None)
                if rest.starts_with('?') && !rest.starts_with("?:") && !(is_first && rest.starts_with("?i)")) =>
            {
                return Err(Error::unsupported(
                    "lookahead, lookbehind or an option other than (?i) in a regular expression",
                ));
            }
            _ => out.push(c),
        }
    }
    Ok(out)
}

fn escape(escaped: char) -> Result<String> {
    let translation = match escaped {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => r"[\p{Alphabetic}\d_]",
        'W' => r"[^\p{Alphabetic}\d_]",
        's' => return Ok(class("space")?.into()),
        'S' => return Ok(format!("[^{}]", class("space")?)),
        'y' => r"\b",
        'Y' => r"\B",
        'm' => r"\b{start}",
        'M' => r"\b{end}",
        'Z' => r"\z",
        'b' => r"\x08",
        'B' => r"\\",
        'e' => r"\x1B",
        'A' | 'a' | 'f' | 'n' | 'r' | 't' | 'v' | 'u' | 'U' | 'x' => return Ok(format!("\\{escaped}")),
        '0'..='9' | 'c' => return Err(Error::unsupported(format_args!("\\{escaped} in a regular expression"))),
        _ if escaped.is_ascii_alphabetic() => {
            return Err(ErrorKind::InvalidRegex.error(format!("invalid regular expression: no escape \\{escaped}")));
        }
        _ => return Ok(format!("\\x{{{:X}}}", u32::from(escaped))),
    };
    Ok(translation.into())
}

/// Rust's classes of these names hold only ASCII.
fn class(name: &str) -> Result<&'static str> {
    Ok(match name {
        "alpha" => r"\p{Alphabetic}",
        "alnum" => r"\p{Alphabetic}\d",
        "word" => r"\p{Alphabetic}\d_",
        "upper" => r"\p{Uppercase}",
        "lower" => r"\p{Lowercase}",
        "digit" => "0-9",
        "xdigit" => "0-9A-Fa-f",
        "blank" => r" \t",
        "space" => r"[\s--[\x85\xA0\u2007\u202F]]",
        "punct" => r"\p{P}\p{S}",
        "cntrl" => r"\p{Cc}",
        "ascii" => r"\x00-\x7F",
        _ => return Err(Error::unsupported(format_args!("the character class [:{name}:]"))),
    })
}
