//! The little that must be known of a statement in an engine's own dialect.

const QUERIES: [&str; 6] = ["SELECT", "VALUES", "TABLE", "SHOW", "DESCRIBE", "DESC"];
/// These open queries, and also `WITH … INSERT`, `FROM … INSERT` and `EXPLAIN ANALYZE DELETE`.
const PREFIXES: [&str; 3] = ["WITH", "FROM", "EXPLAIN"];
const WRITES: [&str; 7] = ["INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "REFRESH", "EXECUTE"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comments {
    Plain,
    /// Spark's: a block nests, and a backslash continues a line.
    Nesting,
}

/// The words that a statement opens with, in upper case, up to the first character that belongs to none.
pub(crate) fn leading_words(sql: &str, comments: Comments) -> impl Iterator<Item = String> {
    let mut rest = sql;
    std::iter::from_fn(move || {
        rest = skip_blanks(rest, comments);
        let word;
        (word, rest) = rest.split_at(rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len()));
        (!word.is_empty()).then(|| word.to_ascii_uppercase())
    })
}

/// When in doubt it says yes, which costs a query only its retries.
pub(super) fn may_write(sql: &str, comments: Comments) -> bool {
    let first = leading_words(sql, comments).next().unwrap_or_default();
    if PREFIXES.contains(&first.as_str()) {
        let mut words = sql.split(|letter| !is_in_word(letter));
        return words.any(|word| WRITES.iter().any(|write| word.eq_ignore_ascii_case(write)));
    }
    !QUERIES.contains(&first.as_str())
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn skip_blanks(mut text: &str, comments: Comments) -> &str {
    loop {
        text = text.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '(');
        text = if text.starts_with("--") {
            let is_continued = |at: usize| comments == Comments::Nesting && text.as_bytes()[at - 1..=at] == *b"\\\n";
            text.match_indices(['\n', '\r']).find(|(at, _)| !is_continued(*at)).map_or("", |(at, _)| &text[at..])
        } else if let Some(inside) = text.strip_prefix("/*") {
            after_comment(inside, comments)
        } else {
            return text;
        };
    }
}

fn after_comment(inside: &str, comments: Comments) -> &str {
    let (mut depth, mut at) = (1_usize, 0);
    while let Some(pair) = inside.as_bytes().get(at..at + 2) {
        match pair {
            b"*/" if depth == 1 => return &inside[at + 2..],
            b"*/" => (depth, at) = (depth - 1, at + 2),
            // To Spark `/*+` opens a hint, which does not nest.
            b"/*" if comments == Comments::Nesting && inside.as_bytes().get(at + 2) != Some(&b'+') => {
                (depth, at) = (depth + 1, at + 2)
            }
            _ => at += 1,
        }
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::{Comments, may_write};

    #[test]
    fn only_what_is_surely_a_query_may_be_sent_twice() {
        let queries = ["select 1", " ((SELECT 1))", "-- insert\n/* é */ SHOW TABLES", "with t as (select 1) table t"];
        let others = ["", "/* select", "CALL p()", "WITH t AS (SELECT 1)insert INTO u TABLE t", "selection", "é"];
        for comments in [Comments::Plain, Comments::Nesting] {
            assert_eq!(queries.map(|sql| may_write(sql, comments)), [false; 4]);
            assert_eq!(others.map(|sql| may_write(sql, comments)), [true; 6]);
        }
        assert!(may_write("/* /* */ SELECT */ DELETE FROM t", Comments::Nesting));
        assert!(may_write("-- \\\nSELECT\nDELETE FROM t", Comments::Nesting));
        assert!(may_write("/* /* */ DELETE /* */ */ SELECT", Comments::Plain));
    }
}
