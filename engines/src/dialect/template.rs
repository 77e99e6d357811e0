//! The little language in which rules are written.
//!
//! | in a template | stands for |
//! | --- | --- |
//! | `$1` … `$9`, `$*` | an operand, and all of them |
//! | `$T`, `$OVER` … | what the caller gives for that word; `$T` is the result's type |
//! | `$$` | a dollar sign |
//! | `@name`, `@name(a, b)` | a macro: the rule `@name`, with its `#1` and `#2` replaced |
//!
//! For example `CASE WHEN @isnan($1) THEN 0 ELSE $1 END` becomes `CASE WHEN is_nan(c7) THEN 0 ELSE c7 END`. Macros are
//! expanded before any operand is filled in, and what is filled in is not read again, so users' text stays text.

use super::{Dialect, Sql, inexpressible, list};

/// An operand past this length is evaluated once and named, or nested rules would multiply the text.
const LONGEST_REPEATED_OPERAND: usize = 400;

impl dyn Dialect + '_ {
    pub(super) fn fill(&self, template: &str, operands: &[&str]) -> Sql {
        substitute(&self.expand(template)?, operands, &[])
    }

    /// For a scalar expression, which may have its operands named.
    pub(super) fn fill_value(&self, template: &str, operands: &[&str], words: &[(&str, &str)]) -> Sql {
        let template = self.expand(template)?;
        // Engines allow no subquery in a lambda, and an aggregate cannot move into one.
        let can_name = !template.contains("$OVER") && operands.iter().all(|operand| !operand.contains("(SELECT "));
        let name = |(index, operand): (usize, &&str)| {
            let is_repeated = || template.matches(&format!("${}", index + 1)).count() > 1;
            (can_name && operand.len() > LONGEST_REPEATED_OPERAND && is_repeated()).then(|| format!("v{}", index + 1))
        };
        let names: Vec<_> = operands.iter().enumerate().map(name).collect();
        let used: Vec<_> =
            names.iter().zip(operands).map(|(name, operand)| name.as_deref().unwrap_or(operand)).collect();
        let mut sql = substitute(&template, &used, words)?;
        for (name, operand) in names.iter().zip(operands) {
            if let Some(name) = name {
                sql = self.fill("@let($1, $2, $3)", &[name, operand, &sql])?;
            }
        }
        Ok(sql)
    }

    pub(super) fn expand(&self, template: &str) -> Sql {
        let (mut expanded, mut rest) = (String::new(), template);
        while let Some(at) = rest.find('@') {
            expanded.push_str(&rest[..at]);
            let length = rest[at + 1..].find(|next: char| !next.is_ascii_alphanumeric() && next != '_');
            let (name, after) = rest[at..].split_at(length.map_or(rest.len() - at, |length| length + 1));
            let Some((_, body)) = self.all_rules().find(|(signature, _)| *signature == name) else {
                return inexpressible(format_args!("this use of {}", name[1..].replace('_', " ")));
            };
            let (arguments, after) = if body.contains("#1") { split_arguments(after) } else { (Vec::new(), after) };
            expanded.push_str(&self.expand(&with_arguments(body, &arguments))?);
            rest = after;
        }
        Ok(expanded + rest)
    }
}

/// Takes `(a, f(b, c)) rest` apart.
fn split_arguments(text: &str) -> (Vec<&str>, &str) {
    let (mut arguments, mut start, mut depth, mut is_quoted) = (Vec::new(), 1, 0, false);
    for (at, character) in text.char_indices() {
        match character {
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' => depth += 1,
            ',' | ')' if depth == 1 => {
                arguments.push(text[start..at].trim());
                start = at + 1;
                if character == ')' {
                    break;
                }
            }
            ')' | ']' => depth -= 1,
            _ => {}
        }
    }
    (arguments, text.get(start..).unwrap_or_default())
}

/// `#1*` is all of them.
fn with_arguments(body: &str, arguments: &[&str]) -> String {
    let body = body.replace("#1*", &arguments.join(", "));
    arguments
        .iter()
        .enumerate()
        .fold(body, |body, (index, argument)| body.replace(&format!("#{}", index + 1), argument))
}

fn substitute(template: &str, operands: &[&str], words: &[(&str, &str)]) -> Sql {
    let (mut sql, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('$') {
        sql.push_str(before);
        let operand = |digit: u8| operands.get(usize::from(digit - b'1'));
        let length = match after.bytes().next() {
            Some(b'$') => {
                sql.push('$');
                1
            }
            Some(b'*') => {
                sql.push_str(&list(operands));
                1
            }
            Some(digit @ b'1'..=b'9') if let Some(operand) = operand(digit) => {
                sql.push_str(operand);
                1
            }
            _ if let Some((word, meaning)) = words.iter().find(|(word, _)| after.starts_with(word)) => {
                sql.push_str(meaning);
                word.len()
            }
            _ => return inexpressible("this function in this place"),
        };
        rest = &after[length..];
    }
    Ok(sql + rest)
}
